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
    ]
