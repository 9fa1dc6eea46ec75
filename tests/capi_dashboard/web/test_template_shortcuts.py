"""The shortcuts must never change what Django would have rendered."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import pytest
from django.core.exceptions import ObjectDoesNotExist
from django.template import Context, Engine, TemplateDoesNotExist, engines
from django.urls import reverse
from django.utils.functional import SimpleLazyObject
from django.utils.safestring import mark_safe

from capi_dashboard.web.templates import warm_up
from pools.status.health.findings import Health
from pools.web.links import machine_url


class Pair(NamedTuple):
    left: object
    right: object = None


class Thing:
    text = "<b>'a' & \"b\"</b>"

    def __str__(self):
        return "<thing>"

    def pair(self):
        return Pair("<called>")

    @property
    def left(self):
        raise ObjectDoesNotExist

    def delete(self):
        raise AssertionError("A template must not call this.")

    delete.alters_data = True


VALUES = [
    *(
        Thing.text,
        mark_safe("<i>safe</i>"),
        "",
        "e\u0301" * 9,
        "x" * 5,
        "x" * 6,
        0,
        -1234567,
        1.5,
        True,
        None,
    ),
    *(datetime(2026, 1, 2, tzinfo=UTC), Health.HEALTHY, Thing(), Thing, Pair(Thing(), "<r>"), ["<a>", "b"]),
    *({"text": "<k>", "items": "own"}, {}, Counter(left=2), SimpleLazyObject(Thing), lambda: Thing()),
]
PARTS = {
    "part": "{% firstof v 'none' as leaked %}{{ leaked }}{{ given }}",
    "cycling": "{% cycle 'a' 'b' %}{% ifchanged %}same{% endifchanged %}",
}


def rendered(loader, source, value):
    loaders = [(loader, [("django.template.loaders.locmem.Loader", PARTS | {"page": source})])]
    engine = Engine(loaders=loaders, libraries={"dashboard": "pools.web.templatetags.dashboard"})
    return engine.get_template("page").render(Context({"v": value, "name": "part"}))


def ours(source, value):
    return rendered("capi_dashboard.web.templates.Loader", "{% load dashboard %}" + source, value)


@pytest.mark.parametrize(
    "source",
    [
        "{{ v.text }} {{ v.left.text }} {{ v.pair.left }} {{ v.delete }} {{ v.1 }} {{ v.left }}",
        "{% if v.items %}items{% endif %} {{ absent }} {{ absent.text }} {{ 'a<' }} {{ 3 }} {{ None }}",
        "{{ v|length }} {{ v.text|lower }} {{ v.text|safe|lower }} {{ v.text|linebreaksbr }}",
        "{% if v.absent is None %}none{% endif %}{% if v %}true{% endif %}{{ v.absent|default:'<d>' }}",
        "{% autoescape off %}{{ v.text }}{% endautoescape %}",
        "{% include 'part' with given=v.text %}{{ leaked }}{{ given }}",
        "{% include 'part' only %}{% include name %}",
        "{% for each in 'abc' %}{% include 'cycling' %}{% endfor %}",
        "{% url 'fleet' %} {% url 'problem' 'a b' %} {% url 'search' as found %}{{ found }}",
        "{{ v }} {{ v|truncatechars:5 }} {{ v|lower }}",
    ],
)
def test_the_output_is_djangos(source):
    for value in VALUES:
        assert ours(source, value) == rendered("django.template.loaders.cached.Loader", source, value)


def test_a_missing_part_is_an_error():
    with pytest.raises(TemplateDoesNotExist):
        ours("{% include 'absent' %}", None)


def test_warming_up_compiles_the_pages():
    (loader,) = engines["django"].engine.template_loaders
    loader.reset()
    warm_up()
    assert {"pool/page.html", "parts/_graph.html"} <= loader.get_template_cache.keys()


@pytest.mark.parametrize("name", ["web-1", "{}", "%7B%7D", "a b?c#d", "\u00e9&=:@~'", "<>"])
def test_a_link_is_what_reverse_gives(name):
    assert machine_url("local", name, name) == reverse("machine", args=["local", name, name])
