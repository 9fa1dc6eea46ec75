"""The patch in the spec of an EKS control plane or node group is never given as what it runs."""

import pytest

from tests.support.eks import eks
from tests.support.people import signed_in

PATCH = "v1.33.9"


@pytest.fixture
def viewer(db, mirrored):
    mirrored().load(eks(PATCH)[0].objects)
    return signed_in("viewer")


def test_the_api_gives_the_minor_version(viewer):
    (cluster,) = viewer.get("/api/v1/clusters").json()["items"]
    assert (cluster["version"], cluster["pool_versions"]) == ("v1.33", ["v1.33"])
    pools = viewer.get("/api/v1/pools").json()["items"]
    assert {(each["service_version"], each["minor_only"]) for each in pools} == {("v1.33", True), ("", True)}


@pytest.mark.parametrize(("version", "on", "unknown"), [("v1.33", 1, 1), (PATCH, 0, 2), ("v1.33.12", 0, 2)])
def test_the_upgrade_report_counts_it_neither_on_a_patch_nor_behind(viewer, version, on, unknown):
    pools = viewer.get(f"/api/v1/upgrade-report?version={version}").json()["pools"]
    assert (pools["on"], pools["behind"], pools["unknown"]) == (on, 0, unknown)


@pytest.mark.parametrize("path", ["/", "/clusters"])
def test_the_lists_do_not_show_it(viewer, path):
    page = viewer.get(path, follow=True).text
    rows = page[page.index("<tbody") : page.rindex("</tbody>")]
    assert "v1.33" in rows and PATCH not in rows
