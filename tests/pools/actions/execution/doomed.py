"""Confirms an action and then works on it, as a web process and a worker would, until it is killed."""

import sys
import time

import django

django.setup()

from pools.access.principal import load_principal  # noqa: E402
from pools.actions.execution.confirm import confirm  # noqa: E402
from pools.actions.models import Action  # noqa: E402
from pools.history.rollouts.previous_recipe import recipe_history  # noqa: E402
from pools.worker.actions import advance_action  # noqa: E402

action = Action.objects.get(pk=sys.argv[1])
if not action.confirmed_at:
    codes = [guard.code for guard in action.plan.warnings]
    author = load_principal(action.author_id)
    confirm(author, action, "Disk errors", action.plan.target_name, codes, recipe_history)
while True:
    advance_action(sys.argv[1])
    time.sleep(0.1)
