"""An empty list never means everything."""

import msgspec
import pytest

from pools.campaigns.models import Campaign
from tests.support.campaigning import NEW, objects_of, post, preview
from tests.support.people import signed_in

WHOLE_FLEET = {"name": "Patch", "change": {"versions": [NEW]}, "waves": [{"selector": ""}]}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"clusters": []}, "clusters: the list is empty"),
        ({"clusters": None}, "clusters"),
        ({"clusters": [" "]}, "clusters: '' is not"),
        ({"waves": []}, "waves: give at least one"),
        ({"waves": [{"selector": " "}]}, "wave 1 is blank"),
        ({"waves": [{"selector": "a=b"}, {"selector": "''"}]}, "wave 2 is blank"),
        ({"change": {"replace": [""]}}, "give exactly one"),
        ({"change": {"rollout": True, "replace": []}}, "replace names no machine"),
        ({"change": {"rollout": True, "replace": [" "]}}, "replace names no machine"),
    ],
)
def test_an_empty_list_or_a_blank_entry_is_refused(mirrored, db, fields, named):
    mirrored().load(objects_of(a={}))
    reply = post(signed_in("operator"), "", WHOLE_FLEET | fields)
    assert reply.status_code in (400, 422)
    assert named in reply.json()["error"]["message"]
    assert not Campaign.objects.exists()


def test_a_stored_intent_with_no_list_opens_and_can_be_changed(mirrored, db):
    mirrored().load(objects_of(a={}))
    operator = signed_in("operator")
    plan = preview(operator)
    assert msgspec.json.decode(Campaign.objects.get().encoded_intent)["clusters"] == []
    assert operator.get(f"/api/v1/campaigns/{plan['id']}").json()["total"] == 2
    assert operator.get(f"/campaigns/new?like={plan['id']}").status_code == 200
