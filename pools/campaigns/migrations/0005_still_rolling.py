from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0004_checks")]

    operations = [
        migrations.AddField(
            model_name="campaignstep",
            name="still_rolling",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="campaignstep",
            name="state",
            field=models.CharField(
                choices=[
                    ("pending", "Pending"),
                    ("starting", "Starting"),
                    ("awaiting_commit", "Awaiting commit"),
                    ("running", "Running"),
                    ("held", "Held"),
                    ("failed", "Failed"),
                    ("succeeded", "Succeeded"),
                    ("skipped", "Skipped"),
                    ("rolled_back", "Rolled back"),
                    ("cancelled", "Cancelled"),
                ],
                default="pending",
                max_length=16,
            ),
        ),
    ]
