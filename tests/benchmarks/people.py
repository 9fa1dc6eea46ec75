"""Makes signed-in accounts in a dashboard's database, and prints the headers that each one sends."""

import json
import sys

from capi_dashboard.commands import startup


def main(grants):
    startup.django()
    from django.conf import settings
    from django.middleware.csrf import CSRF_SECRET_LENGTH
    from django.utils.crypto import get_random_string

    from tests.support.people import selecting, signed_in

    def headers(role, scope, selector=""):
        session = signed_in(role, selecting(selector, scope)).cookies[settings.SESSION_COOKIE_NAME]
        csrf = get_random_string(CSRF_SECRET_LENGTH)
        cookies = f"{session.key}={session.value}; {settings.CSRF_COOKIE_NAME}={csrf}"
        return {"Cookie": cookies, "X-CSRFToken": csrf}

    print(json.dumps([headers(*grant) for grant in grants]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
