from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("timeline", "0004_faults"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="fault",
            index=models.Index(fields=["problem_id", "valid_until", "closed_at"], name="problem_faults_open"),
        ),
        migrations.AddIndex(
            model_name="fault",
            index=models.Index(
                fields=["problem_id", "valid_until", "listed_at"], name="problem_faults_listed"
            ),
        ),
        migrations.AddIndex(
            model_name="fault",
            index=models.Index(fields=["problem_id", "valid_until", "onset"], name="problem_onsets"),
        ),
    ]
