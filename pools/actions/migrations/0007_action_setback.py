from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("actions", "0006_labels_and_copied")]

    operations = [
        migrations.AddField("action", "setback", models.TextField(blank=True, default="", db_default=""))
    ]
