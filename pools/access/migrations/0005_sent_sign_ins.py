import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("access", "0004_approving_tokens_and_dated_groups")]

    operations = [
        migrations.CreateModel(
            name="SentSignIn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("sent_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("session_key", models.CharField(blank=True, max_length=40)),
                ("location", models.TextField(blank=True)),
            ],
        ),
    ]
