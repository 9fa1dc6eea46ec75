import pytest

from pools.actions.planning.plan import BadRequest
from pools.actions.planning.request import parse_request


def parse(action="scale", kind="MachinePool", names=("web",), namespace="shop", **params):
    return parse_request(action, "prod", namespace, kind, names, params)


@pytest.mark.parametrize(
    "replicas", [-1, "-1", 2.5, "2.5", "", " ", None, True, "٣", [3], 10_001, "9" * 5000]
)
def test_replicas_must_be_a_whole_number_within_the_limit(replicas):
    with pytest.raises(BadRequest, match=r"^replicas (is required|must be a whole number)"):
        parse(replicas=replicas)


def test_text_from_a_form_is_converted():
    assert parse(replicas=" 0 ").params == {"replicas": 0}
    assert parse("upgrade", version="1.34.1", image="").params == {"version": "v1.34.1"}


def test_a_machine_that_is_picked_twice_counts_once():
    assert parse("remove", "Machine", ["b", "a", "b"]).names == ("a", "b")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"action": "explode"}, "choose from: scale, change, rollout"),
        ({"action": "remove"}, "remove is not an action on a pool"),
        ({"action": "pause", "replicas": 3}, "takes no parameters"),
        ({"action": "rollout", "max_unavailable": 0}, "from 1 to"),
        ({"action": "upgrade", "version": "latest"}, "full Kubernetes version"),
        ({"action": "upgrade", "version": "v1.34"}, "full Kubernetes version"),
        ({"action": "upgrade", "version": "v1.34.0", "image": "https://me:pw@host/x"}, "no credentials"),
        ({"action": "pause", "names": ["a", "b"]}, "one target"),
        ({"action": "mark", "kind": "machine", "names": []}, "from 1 to 50"),
        ({"action": "mark", "kind": "machine", "names": [f"m{n}" for n in range(51)]}, "from 1 to 50"),
        ({"action": "pause", "names": ["../secrets"]}, "target's name"),
        ({"action": "pause", "namespace": ""}, "namespace"),
        ({"action": "pause", "kind": "machine pool"}, "kind"),
    ],
)
def test_a_bad_request_is_told_why(arguments, message):
    with pytest.raises(BadRequest, match=message):
        parse(**arguments)
