"""Which targets a campaign of new values or bounds takes. No API server answers in these tests."""

import pytest

from pools.campaigns.models import Campaign
from tests.support.campaigning import BOUNDS, FLUX, OLD, in_hours, objects_of, post, preview
from tests.support.people import signed_in

A, B, C = "ami-0aaaaaaa1", "ami-0bbbbbbb2", "ami-0ccccccc3"


@pytest.fixture
def operator(db, settings):
    settings.CLUSTER_VARIABLES = ["workerImage", "controlPlaneImage", "disk"]
    return signed_in("operator")


def aws(image, **labels):
    return {"provider": "aws", "image": image, **labels}


def find(objects, kind, name):
    return next(each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name))


def listed(plan, *fields, of="steps"):
    return [tuple(step[field] for field in fields) for step in plan[of]]


def messages(plan, code):
    return [text for guard in plan["guards"] if guard["code"] == code for text in guard["messages"]]


def override(objects, cluster, name, value):
    entry = find(objects, "Cluster", cluster)["spec"]["topology"]["workers"]["machineDeployments"][0]
    entry["variables"] = {"overrides": [{"name": name, "value": value}]}


def test_a_chain_moves_each_pool_once_with_all_its_values_in_one_step(operator, mirrored):
    mirrored().load(objects_of(a=aws(A), b=aws(B), c=aws(C)))
    change = {"image": {A: B, f' "{B}" ': C}, "instance_type": {"m6i.xlarge": "m7i.xlarge"}}
    plan = preview(operator, {"set": change}, [{"selector": "!cluster.x-k8s.io/control-plane"}])
    steps = {name: params for name, params in listed(plan, "name", "params") if name.endswith("-web")}
    size = {"instance_type": "m7i.xlarge"}
    assert steps == {
        "a-web": {"image": B, **size, "from": {"image": A, "instance_type": "m6i.xlarge"}},
        "b-web": {"image": C, **size, "from": {"image": B, "instance_type": "m6i.xlarge"}},
        "c-web": {**size, "from": {"instance_type": "m6i.xlarge"}},
    }


def test_only_pools_with_the_old_value_are_taken_and_a_slip_is_named(operator, mirrored):
    mirrored().load(objects_of(a=aws(A, env="x"), b=aws(B, env="x"), c=aws(C)))
    plan = preview(operator, {"set": {"image": {A: C, B[:-1]: C, C: A}}}, [{"selector": "env=x"}])
    assert listed(plan, "name", "action", "changes") == [
        ("a-web", "change", [{"key": "image", "old": A, "new": C}])
    ]
    assert (plan["kind"], plan["machines"], plan["skipped"]) == ("set", 2, [])
    assert plan["sentence"] == f"Change the image from {A} to {C}, for 1 pool in 1 cluster."
    assert messages(plan, "no-match") == [
        f"Nothing that you can see has the image {B[:-1]}. Did you mean {B}?",
        f"No step changes the image {C}, though something in your scope has it.",
    ]


def test_nothing_beyond_the_scope_is_hinted_at_or_named(operator, mirrored):
    mirrored().load([*objects_of("mine", a=aws(A)), *objects_of("theirs", b=aws(B))])
    tenant = signed_in("operator", "local/mine", name="tenant")
    assert B not in str(preview(tenant, {"set": {"image": {B[:-1]: C}}}))
    assert B not in tenant.get("/campaigns/new").text
    plan = preview(operator, {"set": {"image": {A: C, B: C}}})
    for path in (f"/campaigns/{plan['id']}", f"/api/v1/campaigns/{plan['id']}"):
        assert A in tenant.get(path).text
        assert B not in tenant.get(path).text


def test_a_variable_is_changed_where_its_value_is(operator, mirrored):
    objects = objects_of(a={"topology": True, "image": "one"}, b={"topology": True, "image": "other"})
    override(objects, "b", "workerImage", "one")
    mirrored().load(objects)
    plan = preview(operator, {"set": {"variables": {"workerImage": {"one": "two"}}, "image": {"one": "two"}}})
    params = {"variables": {"workerImage": "two"}, "from": {"variables": {"workerImage": "one"}}}
    assert listed(plan, "cluster", "kind", "params") == [
        ("a", "cluster", params),
        ("b", "machinedeployment", params),
    ]


def test_a_value_keeps_its_type_and_goes_with_the_class_in_one_step(operator, mirrored):
    objects = objects_of(a={"topology": True, "image": "1"})
    find(objects, "Cluster", "a")["spec"]["topology"]["variables"].append({"name": "disk", "value": 100})
    schema = {"openAPIV3Schema": {"type": "integer"}}
    find(objects, "ClusterClass", "standard")["spec"]["variables"].append({"name": "disk", "schema": schema})
    mirrored().load(objects)
    variables = {"disk": {"100": "200"}, "workerImage": {"1": 2}}
    (step,) = preview(operator, {"set": {"class": {"standard": "audited"}, "variables": variables}})["steps"]
    assert step["params"] == {
        "class": "audited",
        "variables": {"disk": 200, "workerImage": "2"},
        "from": {"class": "standard", "variables": {"disk": 100, "workerImage": "1"}},
    }


def test_a_pool_with_two_steps_is_warned_of_and_an_unselected_cluster_is_left_out(operator, mirrored):
    objects = objects_of(a={"topology": True, "image": "one"})
    next(each for each in objects if each["kind"] == "MachineDeployment")["metadata"]["labels"]["tier"] = (
        "web"
    )
    mirrored().load(objects)
    change = {"set": {"class": {"standard": "audited"}, "image": {"one": "two"}}}
    plan = preview(operator, change)
    assert listed(plan, "kind") == [("cluster",), ("machinedeployment",)]
    assert "rolls-twice" in plan["steps"][1]["warnings"]
    plan = preview(operator, change, [{"selector": "tier=web"}])
    assert listed(plan, "kind", "code", of="skipped") == [("cluster", "no-wave")]
    assert listed(plan, "before") == [({"variables.workerImage": "one"},)]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"set": {}}, "empty mapping"),
        ({"set": {"image": {}}}, "set.image is empty"),
        ({"set": {"image": {A: B}, "class": {}}}, "set.class is empty"),
        ({"set": {"image": {A: B}, "variables": {}}}, "empty mapping"),
        ({"set": {"variables": {"disk": {}}}}, "set.variables.disk is empty"),
        ({"set": {"variables": {"disk": None}}}, "variables"),
        ({"set": {"variables": {"disk": {"1": None}}}}, "needs an old and a new value"),
        ({"set": {"variables": {"password": {"hunter2": "hunter3"}}}}, "'password' is not a variable"),
        ({"set": {"image": {"": B}}}, "needs an old and a new value"),
        ({"set": {"image": {A: A}}}, "both the old and the new"),
        ({"set": {"image": {A: B, f"{A} ": C}}}, "two new values"),
        ({"set": {"image": {A: [B]}}}, "image must be"),
        ({"set": {"image": {A: "https://me:hunter2@example.com/x"}}}, "credential"),
        ({"set": {"template": {A: B}}}, "unknown field"),
        ({"set": {"image": {A: B}}, "rollout": True}, "exactly one"),
        ({"bounds": {}}, "needs min, max or both"),
        ({"bounds": {"min": 5, "max": 2}}, "above the maximum"),
        ({"bounds": {"max": -1}}, "whole number"),
        ({"bounds": {"max": 9, "until": ""}}, "until is blank"),
        ({"bounds": {"max": 9, "until": "2020-01-01T00:00Z"}}, "has passed"),
        ({"bounds": {"max": 9, "until": "2099-01-01T00:00"}}, "with its zone"),
    ],
)
def test_a_bad_change_is_refused_before_it_is_stored(operator, mirrored, change, named):
    mirrored().load(objects_of(a={}))
    reply = post(operator, "", {"name": "New", "change": change, "waves": [{"selector": ""}]})
    assert (reply.status_code, Campaign.objects.count()) == (422, 0)
    assert named in reply.json()["error"]["message"]
    assert "hunter" not in reply.text


def test_an_upgrade_that_would_change_only_an_image_points_to_set(operator, mirrored):
    mirrored().load(objects_of(a=aws(A, pool={})))
    plan = preview(operator, {"versions": [OLD], "images": {A: B}})
    assert (plan["allowed"], plan["sentence"]) == (False, "No target would be changed.")
    assert "use set" in dict(listed(plan, "name", "message", of="skipped"))["a-web"]


def test_bounds_go_only_to_pools_that_have_some_and_replace_no_machine(operator, mirrored):
    objects = objects_of(a={}, b={}, git={})
    for name in ("a-web", "git-web"):
        find(objects, "MachineDeployment", name)["metadata"].setdefault("annotations", {}).update(BOUNDS)
    find(objects, "MachineDeployment", "git-web")["metadata"]["labels"].update(FLUX)
    mirrored().load(objects)
    plan = preview(operator, {"bounds": {"max": 9}})
    assert listed(plan, "name", "action", "params", "before") == [
        (name, "set-bounds", {"max": 9}, {"max": "5"}) for name in ("a-web", "git-web")
    ]
    assert (plan["machines"], plan["left_out"], plan["steps"][0]["machines"]) == (0, 0, [])
    assert plan["sentence"] == "Give 2 pools in 2 clusters a maximum of 9."
    assert {code for (code,) in listed(plan, "code", of="skipped")} == {"no-bounds"}
    plan = preview(operator, {"bounds": {"max": 9, "until": in_hours(24)}})
    assert ("git-web", "gitops") in listed(plan, "name", "code", of="skipped")
