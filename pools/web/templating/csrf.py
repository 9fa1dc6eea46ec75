"""A context processor that gives all of a page's forms one CSRF token."""

from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.utils.functional import SimpleLazyObject
from markupsafe import Markup

_INPUT = Markup('<input type="hidden" name="csrfmiddlewaretoken" value="{}">')


def one_token(request: HttpRequest) -> dict[str, object]:
    """Django's Jinja2 backend masks a new token at each use, which is slow where each row has a form."""
    token = SimpleLazyObject(lambda: get_token(request))
    return {"csrf_token": token, "csrf_input": SimpleLazyObject(lambda: _INPUT.format(str(token)))}
