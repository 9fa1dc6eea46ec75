from typing import Any

import django.utils.timezone
from django.db import migrations, models


def date_groups_by_the_last_sign_in(apps: Any, schema_editor: Any) -> None:
    last_login = (
        apps.get_model("auth", "User").objects.filter(pk=models.OuterRef("user_id")).values("last_login")
    )
    apps.get_model("access", "Membership").objects.update(confirmed_at=models.Subquery(last_login))


class Migration(migrations.Migration):
    dependencies = [("access", "0003_token_maker_id")]

    operations = [
        migrations.AddField(
            model_name="token",
            name="may_approve",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="membership",
            name="confirmed_at",
            field=models.DateTimeField(default=django.utils.timezone.now, null=True),
        ),
        migrations.RunPython(date_groups_by_the_last_sign_in, migrations.RunPython.noop),
    ]
