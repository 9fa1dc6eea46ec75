from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="campaign", name="doubted_since", field=models.DateTimeField(null=True)
        ),
        migrations.AddField(
            model_name="campaign", name="doubts_told", field=models.JSONField(db_default=[], default=list)
        ),
    ]
