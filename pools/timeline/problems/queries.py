"""Reads problems. With a view, each is made of only the occurrences in its scope and selector."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import QuerySet

from pools.timeline.problems.models import Occurrence
from pools.timeline.where import cluster_id


def opened_since(clusters: Iterable[tuple[str, str, str]], since: datetime) -> QuerySet[Occurrence]:
    """What was seen to open, reopen or worsen since then, in these (management, namespace, cluster).

    Oldest first, whether or not it is still open. It applies no scope.
    """
    ids = [cluster_id(*each) for each in clusters]
    return Occurrence.objects.filter(cluster_id__in=ids, raised_at__gte=since).order_by("raised_at")
