from typing import Any

from django.db import migrations, models


def share_out_accepted(apps: Any, schema_editor: Any) -> None:
    """Each step keeps the accepted codes that it showed itself."""
    campaigns = apps.get_model("campaigns", "Campaign").objects.using(schema_editor.connection.alias)
    for campaign in campaigns.exclude(confirmed_at=None):
        noted = set(campaign.timeline.values_list("step", flat=True))
        steps = list(campaign.steps.filter(left_out=False))
        for step in steps:
            shown = {guard["code"] for guard in step.encoded_guards}
            if step.started_at or step.state != "pending" or step.number in noted:
                # Its turn has come, and a fresh plan replaced the preview's guards. No plan has these two.
                shown |= {"unhealthy", "unverified"}
            step.accepted = sorted(shown & set(campaign.accepted))
        campaign.steps.bulk_update(steps, ["accepted"], batch_size=200)


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0002_doubts")]

    operations = [
        migrations.AddField(
            model_name="campaignstep", name="accepted", field=models.JSONField(db_default=[], default=list)
        ),
        migrations.RunPython(share_out_accepted, migrations.RunPython.noop),
    ]
