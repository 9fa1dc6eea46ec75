from django.db import migrations


class Migration(migrations.Migration):
    """On its own, since PostgreSQL cannot alter a table in the transaction that has changed its keys."""

    dependencies = [("campaigns", "0007_actions_for_commits")]

    operations = [migrations.RemoveField("campaignstep", "commit_plan")]
