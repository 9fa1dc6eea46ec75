"""A finding has a button for the action that it advises."""

from tests.support.objects import annotate, put
from tests.support.pages import links_of
from tests.support.people import signed_in
from topology.records import keys

POOL, CLUSTER = "/pools/local/default/machinepool/workers", "/clusters/local/default/shop"
MACHINE = "/machines/local/default/workers-2"


def action_url(action, kind, name):
    return f"/actions/new?action={action}&management=local&namespace=default&kind={kind}&name={name}"


def test_a_finding_has_a_button_for_its_advice_if_the_reader_may_take_it(viewer, local, settings):
    on_call, replace = signed_in("on-call"), action_url("replace", "machine", "workers-2")
    for path in (POOL, MACHINE):
        assert replace in links_of(on_call.get(path), "findings")
        assert replace not in links_of(viewer.get(path))
    settings.READ_ONLY = True
    assert replace not in links_of(on_call.get(POOL))


def test_a_mark_and_a_paused_cluster_have_their_buttons(db, shop, mirrored):
    annotate(shop.find("Machine", "web-a-0"), keys.MARK, "yes")
    local, operator = mirrored().load(shop.objects), signed_in("operator")
    web = operator.get("/pools/local/default/machinedeployment/web")
    assert action_url("unmark", "machine", "web-a-0") in links_of(web, "findings")
    assert 'name="action" value="unmark"' in web.text
    put(shop.find("Cluster", "shop"), "spec.paused", True)
    local.load(shop.objects)
    assert action_url("resume", "cluster", "shop") in links_of(operator.get(CLUSTER), "findings")
