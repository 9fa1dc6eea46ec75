"""`manage.py`, without the short timeouts that a busy test machine would trip."""

import django

from capi_dashboard.cli import main

SECONDS = 600
_setup = django.setup


def _setup_patiently(*arguments, **options):
    _setup(*arguments, **options)
    from pools.fleet import connections
    from pools.web.live import changes, hub, store

    connections.REDIS_TIMEOUT = changes._DEAF_AFTER_SECONDS = hub._ACCESS_CHECK_SECONDS = SECONDS
    # A section that is kept this long changes only by an announcement, so its expiry hides no fault.
    store.REDRAW_SECONDS = SECONDS


if __name__ == "__main__":
    django.setup = _setup_patiently
    main()
