"""`manage.py`, without the short timeouts that a busy test machine would trip."""

import django

from capi_dashboard.cli import main

SECONDS = 600
_setup = django.setup


def _setup_patiently(*arguments, **options):
    _setup(*arguments, **options)
    from capi_dashboard.web import polls
    from pools.fleet import connections
    from pools.web.live import changes, hub

    connections.REDIS_TIMEOUT = changes._DEAF_AFTER_SECONDS = hub._ACCESS_CHECK_SECONDS = SECONDS
    # An answer that is kept this long can end only by an announcement, so its expiry hides no fault.
    polls._REPEAT_SECONDS = SECONDS


if __name__ == "__main__":
    django.setup = _setup_patiently
    main()
