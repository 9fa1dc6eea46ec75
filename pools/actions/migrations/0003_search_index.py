import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("actions", "0002_newcomer"),
    ]

    operations = [
        migrations.CreateModel(
            name="SearchedText",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SearchFragment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("fragment", models.BinaryField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name="action",
            name="actions_act_state_ee8409_idx",
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(fields=["state", "-at"], name="actions_act_state_dd05c9_idx"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(fields=["action", "-at"], name="actions_act_action_15f84b_idx"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(fields=["finished_at"], name="actions_act_finishe_340970_idx"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                fields=["management", "namespace", "-at"], name="actions_act_managem_0555e4_idx"
            ),
        ),
        migrations.AddField(
            model_name="searchedtext",
            name="action",
            field=models.ForeignKey(
                db_constraint=False, on_delete=django.db.models.deletion.CASCADE, to="actions.action"
            ),
        ),
        migrations.AddField(
            model_name="searchfragment",
            name="action",
            field=models.ForeignKey(
                db_constraint=False, on_delete=django.db.models.deletion.CASCADE, to="actions.action"
            ),
        ),
        migrations.AddIndex(
            model_name="searchfragment",
            index=models.Index(fields=["fragment"], name="actions_sea_fragmen_2f1e1b_idx"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                fields=["management", "namespace", "state", "-at"], name="actions_of_a_scope_by_state"
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                fields=["management", "namespace", "action", "-at"], name="actions_of_a_scope_by_action"
            ),
        ),
    ]
