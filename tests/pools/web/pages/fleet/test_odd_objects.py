"""Whatever the API server holds, every page that can be reached from the fleet's must render."""

import copy
import random

import pytest

from tests.support.objects import Fleet, own, put, set_condition
from tests.support.pages import crawl, text_of
from tests.support.recordings import PLANTED_SECRETS, RECORDINGS, replay

pytestmark = pytest.mark.slow

MARKUP = '<script>alert("x")</script>'


def test_markup_and_long_messages_stay_text(viewer, shop, mirrored):
    for raw in shop.objects:
        set_condition(raw, MARKUP, "False", MARKUP, MARKUP + "x" * 100_000)
        put(raw, "status.phase", MARKUP)
    put(shop.find("AzureMachinePoolMachine", "workers-1"), "status.failureMessage", MARKUP)
    put(shop.find("Machine", "workers-0"), "status.nodeRef.name", MARKUP)
    put(shop.find("MachinePool", "eks"), "spec.template.spec.infrastructureRef.name", MARKUP)
    put(shop.find("MachineDeployment", "web"), "spec.template.spec.version", MARKUP)
    mirrored().load(shop.objects)
    pages = crawl(viewer)
    assert "&lt;script&gt;" in pages["/"]
    assert [path for path, page in pages.items() if "<script>" in page or len(page) > 150_000] == []


def test_an_unreadable_object_is_reported_and_the_rest_carry_on(viewer, shop, mirrored):
    put(shop.find("MachineDeployment", "web"), "spec.replicas", "three")
    mirrored().load(shop.objects)
    text = text_of(viewer.get("/clusters/local/default/shop"))
    assert "spec.replicas is not a whole number" in text
    assert "workers" in text
    assert all(crawl(viewer).values())


def test_loops_and_namesakes_do_not_mix_pools(viewer, mirrored):
    first, second = Fleet(), Fleet(namespace="other")
    for fleet in (first, second):
        fleet.machine_pool("same", replicas=1)
        deployment = fleet.deployment("same", replicas=2)
        own(fleet.find("Machine", "same-a-0"), deployment)
        own(fleet.cluster, fleet.cluster)
    mirrored().load(first.objects + second.objects)
    assert len([path for path in crawl(viewer) if path.startswith("/pools/")]) == 4
    assert "Ready 1 of 1" in text_of(viewer.get("/pools/local/other/machinepool/same"))
    assert "Ready 2 of 2" in text_of(viewer.get("/pools/local/other/machinedeployment/same"))


@pytest.mark.parametrize("seed", range(6))
def test_missing_and_null_fields_break_no_page(viewer, shop, mirrored, seed):
    chance = random.Random(seed)

    def damage(value):
        if isinstance(value, list):
            return [damage(each) for each in value]
        if isinstance(value, dict):
            return {key: damage(each) if chance.random() < 0.9 else None for key, each in value.items()}
        return value

    objects = copy.deepcopy(shop.objects)
    for raw in objects:
        raw |= damage({"spec": raw["spec"], "status": raw["status"]})
    mirrored().load(objects)
    assert len([page for page in crawl(viewer).values() if page]) > 10


@pytest.mark.parametrize("recording", RECORDINGS)
def test_each_checkpoint_of_a_recording_renders_without_secrets(viewer, mirrored, recording):
    local = mirrored()
    for moment in replay(recording):
        if moment.checkpoint:
            local.load(moment.index.records(), now=moment.now)
            pages = crawl(viewer, follow=("/pools/", "/clusters/", "/classes/"))
            for name, pool in moment.pools().items():
                assert name in pages[f"/pools/local/{'/'.join(pool.key)}"]
                # The machines that stand out have the most to show.
                for machine in sorted(
                    pool.machines, key=lambda each: each.is_true("Ready") and not each.deleting
                )[:1]:
                    pages[machine.name] = text_of(
                        viewer.get(f"/machines/local/{machine.namespace}/{machine.name}")
                    )
            assert not [path for path, page in pages.items() if any(each in page for each in PLANTED_SECRETS)]
