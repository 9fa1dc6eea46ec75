"""Previews come from the mirror alone: no API server answers in these tests."""

import pytest

from tests.support.campaigning import NEW, confirm, objects_of, post, preview
from tests.support.eks import eks
from tests.support.people import signed_in
from topology.providers.instances import console_name
from topology.records import keys


@pytest.fixture
def operator(db):
    return signed_in("operator")


def listed(plan, *fields, of="steps"):
    return [tuple(step[field] for field in fields) for step in plan[of]]


def find(objects, kind, name):
    return next(each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name))


def test_each_cluster_takes_its_minors_version_with_the_control_plane_first(mirrored, operator):
    clusters = {
        "a": {"env": "prod"},
        "b": {"version": "v1.34.0", "topology": True},
        "done": {"version": NEW},
        "old": {"version": "v1.32.1"},
    }
    mirrored().load(objects_of(**clusters))
    plan = preview(operator, {"versions": [" 1.33.9", "v1.34.2"]}, [{"selector": "!env"}, {"selector": ""}])
    assert listed(plan, "wave", "cluster", "kind", "params") == [
        (1, "b", "cluster", {"version": "v1.34.2"}),
        (2, "a", "kubeadmcontrolplane", {"version": NEW}),
        (2, "a", "machinedeployment", {"version": NEW}),
    ]
    assert set(listed(plan, "cluster", "code", of="skipped")) == {("done", "no-change"), ("old", "no-target")}
    assert (plan["allowed"], plan["machines"], plan["estimated_seconds"]) == (True, 6, 1800)
    assert operator.get("/api/v1/campaigns").json()["count"] == 0


@pytest.mark.parametrize(
    "change", [{"versions": ["v1.34.2"]}, {"versions": [NEW, "v1.34.2"], "next_minor": True}]
)
def test_the_next_minor_is_within_skew_once_the_control_plane_has_gone_first(mirrored, operator, change):
    mirrored().load(objects_of(a={}))
    plan = preview(operator, change)
    assert listed(plan, "params") == [({"version": "v1.34.2"},)] * 2
    assert [each["steps"] for each in plan["guards"] if each["code"] == "next-minor"] == [[1, 2]]
    assert confirm(operator, plan, acknowledge=[]).json()["error"]["code"] == "unacknowledged"


def test_a_cluster_that_names_no_patch_is_skipped_and_not_said_to_be_there(mirrored, operator):
    mirrored().load(objects_of(a={"version": "v1.33"}))
    reasons = set(listed(preview(operator), "code", "message", of="skipped"))
    assert reasons == {("no-change", f"It is set to v1.33, which names no patch, so it may not run {NEW}.")}


@pytest.mark.parametrize("asked", ["v1.33", "v1.33.4", NEW])
def test_a_patch_that_eks_ignores_is_left_out_and_its_own_machines_still_take_it(mirrored, operator, asked):
    fleet, _ = eks(asked)
    fleet.deployment()
    mirrored().load(fleet.objects)
    plan = preview(operator)
    assert listed(plan, "name", "params") == [("web", {"version": NEW})]
    skipped = {name: rest for name, *rest in listed(plan, "name", "code", "message", of="skipped")}
    assert [skipped[name][0] for name in ("eks", "group")] == ["provider-ignores"] * 2
    assert "spec.amiVersion" in skipped["group"][1]


def test_a_pool_waits_for_its_control_planes_wave_and_never_passes_it(mirrored, operator):
    objects = objects_of(a={})
    find(objects, "MachineDeployment", "a-web")["metadata"]["labels"]["tier"] = "web"
    mirrored().load(objects)
    change, waves = {"versions": ["v1.34.2"]}, [{"selector": "tier=web"}, {"selector": ""}]
    assert listed(preview(operator, change, waves), "wave") == [(2,), (2,)]
    alone = preview(operator, change, waves[:1])
    assert (alone["allowed"], listed(alone, "code", of="skipped")) == (False, [("version-skew",)])


def test_a_pinned_image_is_shown_as_needed_until_one_is_given(mirrored, operator):
    objects = objects_of(a={"provider": "aws", "pool": {}})
    find(objects, "AWSMachinePool", "a-web")["spec"]["awsLaunchTemplate"]["ami"] = {"id": "ami-old"}
    mirrored().load(objects)
    assert listed(preview(operator), "name", "code", of="skipped") == [("a-web", "pinned-image")]
    plan = preview(operator, {"versions": [NEW], "images": {"ami-old": "ami-new"}})
    assert plan["steps"][1]["params"] == {"version": NEW, "image": "ami-new"}


def test_a_rollout_by_age_keeps_frozen_pools_and_picks_canaries(mirrored, operator):
    objects = objects_of(a={}, b={})
    find(objects, "Cluster", "b")["metadata"]["annotations"] = {keys.FREEZE: "Sale"}
    mirrored().load(objects)
    plan = preview(operator, {"rollout": True, "older_than_days": 2}, [{"selector": "", "canary": 1}])
    assert listed(plan, "cluster", "canary") == [("a", True)] * 2 + [("b", False)] * 2
    assert [each["steps"] for each in plan["guards"] if each["code"] == "frozen"] == [[3, 4]]
    assert preview(operator, {"rollout": True, "older_than_days": 4})["steps"] == []


def test_chosen_machines_are_matched_exactly_and_batched(mirrored, operator):
    objects = objects_of(a={})
    names = sorted(each["metadata"]["name"] for each in objects if each["kind"] == "Machine")
    workers = [name for name in names if "-web" in name]
    mirrored().load(objects)
    plan = preview(operator, {"replace": [*workers, f" {workers[0]}\r", "", "a-web"], "per_pool": 2}, [])
    assert (listed(plan, "machines"), plan["guards"][0]["code"]) == ([(workers,)], "not-found")

    machine = next(
        each for each in objects if each["kind"] == "Machine" and "-web" in each["metadata"]["name"]
    )
    plan = preview(operator, {"replace": [console_name(machine["spec"]["providerID"])]}, [])
    assert listed(plan, "machines") == [([machine["metadata"]["name"]],)]

    mirrored("twin").load(objects)
    assert preview(operator, {"replace": workers})["guards"][1]["code"] == "ambiguous"
    plan = preview(operator, {"replace": [f"twin/default/{name}" for name in workers]})
    assert listed(plan, "management") == [("twin",)] * 2


def test_a_version_that_nothing_runs_is_a_warning(mirrored, operator):
    mirrored().load(objects_of(a={}, b={"version": NEW}))

    def slips(*versions):
        guards = preview(operator, {"versions": versions})["guards"]
        return [each["message"] for each in guards if each["code"] == "unknown-version"]

    assert slips(NEW) == []
    assert "v1.33.99," in slips("v1.33.99")[0]
    assert "runs v1.43.2," in slips(NEW, "v1.43.2")[0]


def test_a_surge_machine_is_not_counted_as_replaced(mirrored, operator):
    objects = objects_of(a={})
    find(objects, "MachineDeployment", "a-web")["spec"]["replicas"] = 1
    mirrored().load(objects)
    assert listed(preview(operator), "name", "machine_count") == [("a-control-plane", 1), ("a-web", 1)]


def test_stale_data_is_skipped_and_said(mirrored, operator):
    mirrored().load(objects_of(a={})).fail()
    plan = preview(operator)
    assert [each["code"] for each in plan["guards"]] == ["nothing-to-do", "unknown-version", "incomplete"]
    assert confirm(operator, plan).json()["error"]["code"] == "blocked"


def test_a_viewer_sees_only_their_part(mirrored, operator):
    mirrored().load(
        objects_of("ours", a={}) + objects_of("theirs", hidden={"env": "hidden", "version": "v1.34.0"})
    )
    plan = preview(operator, {"versions": [NEW, "v1.34.7"]}, [{"selector": "env=hidden"}, {"selector": ""}])
    assert confirm(operator, plan, confirm="Other").status_code == 422
    assert confirm(signed_in("operator"), plan).status_code == 403
    assert confirm(operator, plan).status_code == 200
    assert post(operator, f"/{plan['id']}/skip", {"reason": "hidden reason", "step": 1}).status_code == 200

    viewer = signed_in("viewer", "local/ours")
    page, index = viewer.get(f"/api/v1/campaigns/{plan['id']}"), viewer.get("/api/v1/campaigns")
    assert (listed(page.json(), "cluster"), page.json()["whole"]) == ([("a",)] * 2, False)
    assert [word for word in ("hidden", "theirs", "v1.34") if word in page.text + index.text] == []
    assert signed_in("admin", "local/other").get(f"/api/v1/campaigns/{plan['id']}").status_code == 404
    partial = signed_in("operator", "local/ours")
    assert [post(partial, f"/{plan['id']}/{verb}").status_code for verb in ("cancel", "pause")] == [403, 200]
    counts = [
        operator.get(f"/api/v1/campaigns?selector=env%3D{each}").json()["count"] for each in ("hidden", "x")
    ]
    assert counts == [1, 0]


WINDOW = {"opens": "0 22 * * *", "closes": "0 6 * * *", "time_zone": "Europe/Berlin"}


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"name": "a\0b"}, "name"),
        ({"change": {}}, "exactly one"),
        ({"change": {"replace": [" "]}}, "exactly one"),
        ({"change": {"versions": ["1.33"]}}, "full Kubernetes version"),
        ({"change": {"versions": [NEW, "v1.33.8"]}}, "one minor"),
        ({"change": {"rollout": True, "per_pool": 2}}, "goes with replace"),
        ({"change": {"replace": ["a"] * 1001}}, "1000"),
        ({"waves": []}, "at least one"),
        ({"waves": [{"selector": "a b"}]}, "selector"),
        ({"waves": [{"selector": "", "concurency": 2}]}, "concurency"),
        ({"waves": [{"selector": "", "concurrency": 0}]}, "concurrency"),
        ({"window": WINDOW | {"time_zone": "Berlin"}}, "time zone"),
        ({"window": WINDOW | {"opens": "22:00"}}, "cron"),
        ({"window": WINDOW | {"closes": "0 22 * * *"}}, "no step could start"),
    ],
)
def test_a_bad_request_names_its_cause(operator, wrong, cause):
    reply = post(
        operator, "", {"name": "P", "change": {"rollout": True}, "waves": [{"selector": ""}]} | wrong
    )
    assert (reply.status_code, cause in reply.text) == (422, True), reply.text
