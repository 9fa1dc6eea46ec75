import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("actions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Newcomer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("management", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64)),
                (
                    "action",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="newcomers",
                        to="actions.action",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("management", "uid"), name="one_action_per_newcomer")
                ],
            },
        ),
    ]
