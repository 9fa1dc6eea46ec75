"""Plays seeds outside pytest, in a process with a database of its own."""

import functools
import gc
import os
import traceback

import django
from django.conf import settings
from django.core.management import call_command


def play_seed(seed, *, days, whole_story):
    """Gives the seed, the names of the checks that it broke, and what to print."""
    story = _set_up()
    try:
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
    call_command("migrate", verbosity=0)
    from tests.simulation import story  # It imports models, which need Django set up.

    gc.freeze()
    gc.set_threshold(20_000)
    return story
