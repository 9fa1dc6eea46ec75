"""Plays seeds outside pytest, in a process with a database of its own."""

import functools
import gc
import logging
import os
import traceback

import django
from django.conf import settings
from django.core.management import call_command

from capi_dashboard.local.redis import private_redis


def play_seed(seed, *, days, actions, whole_story):
    """Gives the seed, the names of the checks that it broke, and what to print."""
    story, acting = _set_up()
    try:
        if actions:
            with private_redis() as redis:
                outcome = acting.play(seed, redis.url())
        else:
            outcome = story.play(seed, story.DAYS if days else story.ONE_SPELL)
    except Exception:
        return seed, {"error"}, traceback.format_exc()
    lines = outcome.story() if whole_story else []
    if outcome.failures:
        lines.append(outcome.report())
    return seed, {each.check for each in outcome.failures}, "\n".join(lines)


@functools.cache
def _set_up():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ.pop("CAPI_TEST_DATABASE_URL", None)
    settings.DATABASES["default"]["NAME"] = ":memory:"
    django.setup()
    logging.disable(logging.INFO)
    call_command("migrate", verbosity=0)
    # These import models, which need Django set up.
    from tests.simulation import story
    from tests.simulation.acting import story as acting

    gc.freeze()
    gc.set_threshold(20_000)
    return story, acting
