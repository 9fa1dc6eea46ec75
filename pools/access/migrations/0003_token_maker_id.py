from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("access", "0002_token_ending_and_sent_forms")]

    operations = [
        migrations.AddField(
            model_name="token",
            name="maker_id",
            field=models.CharField(blank=True, db_default="", max_length=64),
        ),
    ]
