"""What the upgrade report cannot count: stale pools, and versions that are not Kubernetes'."""

import re
from datetime import UTC, datetime

from tests.support.objects import VERSION, Fleet, ref_to, set_condition
from tests.support.pages import text_of
from tests.support.people import bearer


def api(client, path):
    return client.get(f"/api/v1{path}", headers=bearer("viewer")).json()


def test_the_upgrade_report_never_says_that_none_is_left(viewer, local):
    def to_go(version):
        page = viewer.get(f"/rollouts/upgrade?version={version}")
        return re.search(r"local / default (.*?) \d+ of \d+ pools done", text_of(page))[1]

    assert to_go("v1.34") == "13"
    local.fail()
    assert (to_go("v1.34"), to_go(VERSION)) == ("10 when last seen", "?")


def test_openshift_versions_stand_apart_in_the_upgrade_report(viewer, client, mirrored):
    shop, rosa = Fleet(), Fleet("rosa")
    shop.control_plane()
    control = rosa.add(
        "controlplane.cluster.x-k8s.io", "ROSAControlPlane", "rosa-control", {"version": "4.17.3"}
    )
    control["status"] |= {"version": "4.17.3", "ready": True, "externalManagedControlPlane": True}
    set_condition(control, "Ready", "True")
    rosa.cluster["spec"]["controlPlaneRef"] = ref_to(control)
    mirrored().load(shop.objects + rosa.objects, now=datetime.now(UTC))

    report = api(client, "/upgrade-report")

    assert (report["version"], report["clusters"]["percent"], report["pools"]["total"]) == (VERSION, 100, 1)
    assert [(each["name"], each["version"]) for each in report["apart"]] == [("rosa-control", "4.17.3")]
    assert "rosa-control 4.17.3" in text_of(viewer.get("/rollouts/upgrade"))
    assert ",rosa-control,,apart," in viewer.get("/rollouts/upgrade.csv").content.decode()
