import re
from datetime import datetime

import pytest
from django.http import QueryDict
from django.template import defaultfilters
from django.urls import reverse

from pools.web.links import machine_url
from pools.web.templating import environment
from pools.web.templating.addresses import querystring
from pools.web.templating.text import truncatechars


def rendered(source, **values):
    return environment.current().from_string(source).render(values)


@pytest.mark.parametrize(
    "expression",
    [
        *("text", "text|short(9)", "text|short", "text|truncatechars(9)", "text|capfirst"),
        *("text|linebreaksbr", "[text, text]|join(', ')", "text|as_json", "frozen_tag(text)"),
        *("badge(text, text)", "copy_button(text, text)", "sort_header(text, text, text)"),
    ],
)
def test_text_stays_text(expression):
    page = rendered(f"{{{{ {expression} }}}}", text='"><i> and more', sort="", query=QueryDict())
    assert "&lt;i" in page and "<i" not in page and "&amp;lt;" not in page


def test_what_is_missing_is_false_and_prints_nothing():
    assert rendered("{{ absent.a.b }}{{ empty.a.b }}{{ namespace }}{{ 'x' if empty.a }}", empty=None) == ""


@pytest.mark.parametrize(
    ("query", "changes", "address"),
    [
        ("", {"page": None}, ""),
        ("page=2", {"page": None}, "?"),
        ("a=1&a=2&page=2&b=", {"page": 3}, "?a=1&a=2&page=3&b="),
        ("a=1&a=2", {"a": "", "query": "x&y z"}, "?a=&query=x%26y+z"),
    ],
)
def test_a_link_keeps_the_other_parameters(query, changes, address):
    assert querystring(QueryDict(query), **changes) == address


def test_the_forms_of_a_page_share_one_token(viewer, local):
    page = viewer.get("/lookup").text
    tokens = re.findall(r'(?:name="csrfmiddlewaretoken" value=|"X-CSRFToken": )"(\w{64})"', page)
    assert len(tokens) == 3 and len(set(tokens)) == 1


def test_a_date_is_given_in_utc():
    when = datetime.fromisoformat("2026-03-02T01:00+05:30")
    assert rendered("{{ when|utc('%-d %b %Y') }}", when=when) == "1 Mar 2026"


@pytest.mark.parametrize("text", ["", "fits", "exact", "too long", "e\u0301" * 5, "\u00e9" * 6])
def test_text_is_cut_as_django_cuts_it(text):
    assert truncatechars(text, 5) == defaultfilters.truncatechars(text, 5)


@pytest.mark.parametrize("name", ["web-1", "{}", "%7B%7D", "a b?c#d", "\u00e9&=:@~'", "<>"])
def test_a_link_is_what_reverse_gives(name):
    assert machine_url("local", name, name) == reverse("machine", args=["local", name, name])
