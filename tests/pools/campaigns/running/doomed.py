"""Works on a campaign as a worker would, and kills itself just before or after one of a step's stages."""

import os
import signal
import sys

import django

django.setup()

from pools.campaigns.running import start_step  # noqa: E402
from pools.worker.campaigns import advance_campaign  # noqa: E402

campaign_id, *point = sys.argv[1:]
if point:
    when, name = point
    real = getattr(start_step, name)

    def die(*arguments, **options):
        if when == "after":
            real(*arguments, **options)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(start_step, name, die)
advance_campaign(campaign_id)
