import pytest
from django.test import Client

from tests.support.objects import Fleet, put
from tests.support.pages import text_of
from tests.support.people import bearer, signed_in

CONTENTS = ["/wall/content", "/wall/rollouts/content"]


def test_the_fleet_wall_gives_each_problem_its_cause_and_has_no_controls(viewer, local):
    response = viewer.get("/wall/content")

    assert "Machines ready 12 of 13 3 unverified" in text_of(response)
    assert "kubelet has stopped reporting" in text_of(response)
    assert "shop Degraded" in text_of(response)
    assert not [tag for tag in ("<a ", "<button", "<form", "<input") if tag in response.text]


def test_the_rollouts_wall_lists_what_is_under_way(viewer, local, shop):
    assert "Nothing is being rolled out" in text_of(viewer.get("/wall/rollouts/content"))
    pool = shop.find("MachineDeployment", "web")
    put(pool, "spec.template.spec.version", "v1.35.1")
    local.put(pool)

    assert "0 of 3 machines on v1.35.1" in text_of(viewer.get("/wall/rollouts/content"))


def test_a_selector_narrows_it_but_does_not_make_a_cluster_look_healthy(viewer, local, shop):
    pool = shop.find("MachineDeployment", "web")
    pool["metadata"]["labels"]["tier"] = "front"
    local.put(pool)

    text = text_of(viewer.get("/wall/content?selector=tier=front"))

    assert "Healthy pools 1 of 1" in text
    assert "shop Degraded" in text


@pytest.mark.parametrize("path", CONTENTS)
def test_a_selector_that_is_bad_or_matches_nothing_is_not_good_news(viewer, local, path):
    assert "No pool has these labels" in text_of(viewer.get(f"{path}?selector=team=typo"))
    refused = viewer.get(f"{path}?selector=team in (")
    assert (refused.status_code, "Not live" in refused.text) == (400, True)


@pytest.mark.parametrize("path", CONTENTS)
@pytest.mark.parametrize("loaded", [True, False])
def test_old_or_missing_data_never_looks_well(viewer, mirrored, path, loaded):
    fleet, mirror = Fleet(), mirrored()
    fleet.deployment("web")
    if loaded:
        mirror.load(fleet.objects)
    mirror.fail()

    response = viewer.get(path)

    assert "Not live Out of date or missing: local" in text_of(response)
    assert "Nothing" not in text_of(response)
    assert "status healthy" not in response.text


def test_a_token_that_can_make_changes_is_refused(db, local):
    answers = [Client(headers=bearer(role)).get("/wall/content") for role in ("viewer", "on-call")]

    assert [each.status_code for each in answers] == [200, 403]
    assert "workers" not in answers[1].text


def test_a_new_viewer_token_comes_with_a_wall_link(db, local):
    def made(role):
        return signed_in("admin").post("/access/tokens", {"name": "hall", "role": role, "scope": ""}).text

    assert "http://testserver/wall#token=capid_" in made("viewer")
    assert "#token=" not in made("operator")


@pytest.mark.parametrize("path", CONTENTS)
def test_a_narrow_token_says_that_it_shows_only_part_of_the_fleet(db, local, mirrored, path):
    def shown(scope):
        return text_of(Client(headers=bearer("viewer", scope)).get(path))

    assert "Only part of the fleet is shown: local/default" in shown("local/default")
    assert "part of the fleet" not in shown("") + shown("local")
    mirrored("edge").load([])
    assert "Only part of the fleet is shown: local" in shown("local")
