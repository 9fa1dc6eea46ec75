"""What is stored of the fleet itself, apart from its history."""

import os

from django.db import models


class SeenControllers(models.Model):
    """A management cluster's controllers as last checked, as JSON."""

    management: "models.Field[str, str]" = models.CharField(primary_key=True, max_length=253)
    controllers: "models.Field[str, str]" = models.TextField()

    def __str__(self) -> str:
        return f"controllers of {self.management}"


class WriteCheck(models.Model):
    """A row that is written only to find out whether the database can be."""

    noise: "models.Field[bytes, bytes]" = models.BinaryField()

    def __str__(self) -> str:
        return "write check"


def check_write(size: int = 16) -> None:
    """Commits `size` bytes, or raises. They are random, since SQLite skips a write that changes nothing."""
    row = WriteCheck(pk=1, noise=os.urandom(size))
    WriteCheck.objects.bulk_create(
        [row], update_conflicts=True, unique_fields=["id"], update_fields=["noise"]
    )
