"""Each step that asked for a commit gets the action that now follows it."""

import json
import uuid
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import migrations
from django.db.models import F, Q
from django.utils import timezone

from pools.actions.log_search import folded_words, fragments_of

# The columns as they were then. The log has gained others since.
SEARCHED = ("keywords", "pool_name", "cluster", "namespace", "management", "author", "reason")

UNFINISHED = ("waiting", "running", "paused", "halted")


def give_steps_their_actions(apps: Any, schema_editor: object) -> None:
    steps = apps.get_model("campaigns", "CampaignStep").objects.filter(campaign__state__in=UNFINISHED)
    # A campaign still asks the plans of steps that have ended, to find a rollback or to watch them again.
    followed = Q(state__in=("awaiting_commit", "running", "succeeded", "failed"), action=None)
    for step in steps.filter(followed).exclude(commit_plan="").exclude(gitops=None):
        step.action, step.not_before = _action_for(apps, step), None
        step.save(update_fields=["action", "not_before"])
    # A resumed step used to verify its writes by itself, while its action stayed failed.
    resumed = steps.filter(
        state="running",
        verb__in=("change", "set-bounds"),
        arrived_at__isnull=False,
        action__finished_at__lt=F("campaign__cleared_at"),
    )
    now = timezone.now()
    deadline = now + timedelta(seconds=settings.ACTION_DEADLINE)
    failed = apps.get_model("actions", "Action").objects.filter(pk__in=resumed.values("action"))
    failed.exclude(state="succeeded").update(state="verifying", finished_at=None, due=now, deadline=deadline)


def _action_for(apps: Any, step: Any) -> Any:
    campaign, now, action_id = step.campaign, timezone.now(), uuid.uuid4()
    plan = json.loads(step.commit_plan)
    commit = {"owner": step.gitops, "edits": _edits(plan)}
    plan |= {"action_id": str(action_id), "applied_by": step.gitops, "commit": commit}
    if step.state in ("awaiting_commit", "running"):
        # The worker finds a change that has arrived at its first look, whatever its template is called.
        standing = {"state": "awaiting_commit", "outcome": "Waiting for the change to arrive.", "due": now}
    else:
        state = step.code if step.code in ("diverged", "no_effect") else step.state
        ended = step.finished_at or now
        standing = {
            "state": state,
            "outcome": step.message,
            "written_at": step.arrived_at,
            "finished_at": ended,
        }
    _, pool_kind, pool_name = plan.get("pool") or ("", "", "")
    labels = plan.get("labels")
    action = apps.get_model("actions", "Action").objects.create(
        id=action_id,
        action=step.verb,
        management=step.management,
        namespace=step.namespace,
        kind=step.kind,
        names=[step.name],
        params=plan["request"]["params"],
        cluster=step.cluster,
        pool_kind=pool_kind,
        pool_name=pool_name,
        labels="" if labels is None else json.dumps(labels, sort_keys=True, separators=(",", ":")),
        author=f"{campaign.sponsor[:180]} (campaign “{campaign.name}”)",
        author_id=campaign.sponsor_id,
        campaign=str(campaign.pk),
        via="git",
        reason=campaign.reason,
        sentence=plan["sentence"],
        preview=json.dumps(plan),
        keywords=step.name,
        planned_at=step.started_at,
        at=step.started_at,
        confirmed_at=step.started_at,
        **standing,
    )
    action.timeline.create(
        at=step.started_at, code="confirmed", message="Confirmed, to be changed in Git.", by=action.author
    )
    _index(apps, action)
    return action


def _edits(plan: dict[str, Any]) -> list[dict[str, Any]]:
    edits = []
    for write in plan["writes"]:
        _, kind, namespace, name = write["ref"]
        changes = [
            each for each in write["changes"] if not each["steps"][-1].startswith("capi-dashboard.io/")
        ]
        target = {"api_version": write["api_version"], "kind": kind, "namespace": namespace, "name": name}
        if changes:
            edits.append(
                target | {"changes": changes, "copy_of": (write.get("original") or {}).get("name", "")}
            )
    return edits


def _index(apps: Any, action: Any) -> None:
    words = folded_words(getattr(action, name, "") for name in SEARCHED)
    apps.get_model("actions", "SearchedText").objects.create(action_id=action.pk, text=" ".join(words))
    model = apps.get_model("actions", "SearchFragment")
    model.objects.bulk_create(model(action_id=action.pk, fragment=each) for each in fragments_of(words))


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0006_schedules"), ("actions", "0010_proposals_and_commits")]

    operations = [migrations.RunPython(give_steps_their_actions, migrations.RunPython.noop)]
