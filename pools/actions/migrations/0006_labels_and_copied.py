from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("actions", "0005_action_campaign")]

    operations = [
        migrations.AddField("action", "labels", models.TextField(blank=True, default="", db_default="")),
        # Earlier releases copied each entry to the timeline as they wrote it.
        migrations.AddField("entry", "copied", models.BooleanField(default=True)),
        migrations.AlterField("entry", "copied", models.BooleanField(default=False, db_default=False)),
        migrations.AddIndex(
            "entry", models.Index(fields=["id"], condition=models.Q(copied=False), name="entries_to_copy")
        ),
    ]
