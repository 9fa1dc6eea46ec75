from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("timeline", "0005_problem_indexes")]

    operations = [
        migrations.AddField("fault", "stamp", models.BigIntegerField(null=True)),
        migrations.AddIndex(
            "fault",
            models.Index(
                fields=("valid_until", "closed_at", "problem_id", "stamp", "id"),
                condition=models.Q(valid_until=None, closed_at=None),
                name="open_faults",
            ),
        ),
        migrations.AddIndex(
            "fault",
            models.Index(
                fields=("problem_id", "valid_until", "closed_at"),
                condition=models.Q(acknowledged_at__isnull=False),
                name="noted_faults",
            ),
        ),
    ]
