"""The form for new values and bounds, and the links that fill it in."""

import re
from html import unescape

import pytest

from pools.campaigns.models import Campaign
from tests.support.campaigning import in_hours, objects_of
from tests.support.people import signed_in

A, B = "ami-0aaaaaaa1", "ami-0bbbbbbb2"
FORM = {"name": "New", "kind": "set", "wave": [""], "wave1-soak_unit": "minutes"}


@pytest.fixture
def operator(db, settings, mirrored):
    settings.CLUSTER_VARIABLES = ["workerImage"]
    on_a = {"provider": "aws", "image": A}
    mirrored().load(objects_of(a=on_a | {"env": "prod"}, b=on_a, c={"topology": True, "image": "one"}))
    return signed_in("operator")


def rows(reply):
    return [tuple(each) for each in reply.context["form"]["values"].value()]


def sent(*typed):
    return FORM | dict(zip(("what", "old", "new"), zip(*typed, strict=True), strict=True))


def test_the_fleets_list_leads_to_a_form_that_is_filled_in(operator):
    def follow(query):
        (link,) = re.findall(r'id="start-campaign" href="([^"]+)"', operator.get(f"/?{query}").text)
        return operator.get(unescape(link))

    assert "start-campaign" not in operator.get("/").text
    reply = follow(f"image={A.upper()}&selector=env%3Dprod")
    form = reply.context["form"]
    assert rows(reply) == [("image", A, "")]
    assert [form[name].value() for name in ("kind", "labels", "clusters")] == ["set", "env=prod", ""]
    assert f'<option value="{A}" label="2 pools">' in reply.text
    narrowed = follow("instance_type=m6i.xlarge&cluster=b")
    assert rows(narrowed) == [("instance_type", "m6i.xlarge", "")]
    assert narrowed.context["form"]["clusters"].value() == "local/default/b"


def test_a_link_fills_in_only_listed_variables(operator):
    reply = operator.get(
        "/campaigns/new?variables.workerImage=one&new.variables.workerImage=two&variables.x=y"
    )
    assert rows(reply) == [("variables.workerImage", "one", "two")]


def test_rows_keep_what_was_typed_and_come_back_from_the_preview(operator):
    typed = [("image", f" {A}\u200b", B), ("class", "", ""), ("variables.workerImage", "'one'", '"two",')]
    for wrong, message in [
        (("image", "<b>", ""), "Row 4 needs both"),
        (("image", A, "other"), "is given two replacements"),
        (("variables.password", "a", "b"), "Choose what row 4 changes"),
        (("instance_type", "same", "same"), "both the old and the new"),
    ]:
        reply = operator.post("/campaigns/new", sent(*typed, wrong))
        assert (reply.status_code, rows(reply)) == (400, [*typed, wrong])
        assert message in reply.text
        assert 'value="<b>"' not in reply.text
    assert "Give an old value" in operator.post("/campaigns/new", sent(typed[1])).text
    added = operator.post("/campaigns/new", sent(*typed) | {"add-value": ""})
    assert rows(added) == [*typed, ("variables.workerImage", "", "")]
    assert not Campaign.objects.exists()

    preview = operator.post("/campaigns/new", sent(*typed), follow=True).text
    assert f"<span>{A}</span> <span>→ {B}</span>" in preview
    assert f"No pool that you can see has the image {B} yet" in preview
    again = operator.get(f"/campaigns/new?like={Campaign.objects.get().id}")
    assert rows(again) == [("image", A, B), ("variables.workerImage", "one", "two")]


def test_bounds_come_back_from_the_preview(operator):
    until = in_hours(2)[:19] + "Z"
    assert "Give a minimum, a maximum" in operator.post("/campaigns/new", FORM | {"kind": "bounds"}).text
    preview = operator.post(
        "/campaigns/new", FORM | {"kind": "bounds", "min": 0, "until": until}, follow=True
    )
    assert "It has no bounds" in preview.text
    form = operator.get(f"/campaigns/new?like={Campaign.objects.get().id}").context["form"]
    assert [form[name].value() for name in ("kind", "min", "max", "until")] == ["bounds", 0, None, until]
