from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("rollouts", "0001_initial")]

    operations = [
        migrations.AddField("rollout", "labels", models.TextField(blank=True, default="", db_default="")),
        migrations.AddField("versionsample", "labels", models.JSONField(null=True)),
    ]
