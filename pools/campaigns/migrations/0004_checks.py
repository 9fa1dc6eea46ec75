from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("campaigns", "0003_step_accepted"),
    ]

    operations = [
        migrations.AddField(
            model_name="campaign",
            name="checked_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="campaignstep",
            name="checked",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="campaignstep",
            name="encoded_checks",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="campaignstep",
            name="late_codes",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
