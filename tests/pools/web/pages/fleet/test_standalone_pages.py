"""Standalone machines and certificates, on every page and route that shows a pool."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.health import stop_kubelet
from tests.support.objects import Fleet, set_condition
from tests.support.people import bearer, signed_in
from tests.support.standalone import etcd_cluster, lone_machines, lone_set

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("make", [lone_set, lone_machines, etcd_cluster])
def test_a_standalone_pool_is_listed_and_opens_like_any_other(client, mirrored, make):
    fleet = Fleet()
    key = make(fleet)
    set_condition(fleet.find("Machine", "lone-1"), "Ready", "False")
    mirrored().load(fleet.objects, now=datetime.now(UTC))
    path, operator, token = f"/pools/local/{'/'.join(key)}", signed_in("operator"), bearer("viewer")

    for page in ("/", "/clusters/local/default/shop", "/machines/local/default/lone-1"):
        assert path in operator.get(page).text
    assert operator.get("/search?q=lone-1").url == "/machines/local/default/lone-1"
    assert "lone-1" in operator.get(path).text
    for page in (f"{path}/rollout", "/api/v1/upgrade-report", f"/objects/local/{'/'.join(key)}"):
        assert operator.get(page, follow=True, headers=token).status_code == 200, page

    (pool,) = client.get("/api/v1/pools", headers=token).json()["items"]
    assert (pool["kind"], pool["health"], pool["ready"], pool["desired"]) == (key.kind, "degraded", 2, 3)
    assert len(client.get(f"/api/v1{path}/machines", headers=token).json()["items"]) == 3
    assert f'health="degraded",kind="{key.kind}"' in client.get("/metrics", headers=token).text


def test_certificates_show_on_the_pool_each_machine_the_api_and_the_metrics(client, mirrored, viewer):
    fleet, now = Fleet(), datetime.now(UTC).replace(microsecond=0)
    machines = fleet.machines(fleet.control_plane())
    ends = [now + timedelta(days=days) for days in (3, 20, 21)]
    for machine, end in zip(machines, ends, strict=True):
        machine["status"]["certificatesExpiryDate"] = end.isoformat()
    stop_kubelet(machines[1], hours=1)
    mirrored().load(fleet.objects, now=now)

    page = viewer.get("/pools/local/default/kubeadmcontrolplane/control")
    assert f"expire on {ends[0]:%Y-%m-%d}" in page.text
    for number, end in enumerate(ends):
        assert f"expire on {end:%Y-%m-%d}" in viewer.get(f"/machines/local/default/control-{number}").text
    token = bearer("viewer")
    (pool,) = client.get("/api/v1/pools", headers=token).json()["items"]
    assert datetime.fromisoformat(pool["certificates_expire"]) == ends[0]
    lines = client.get("/metrics", headers=token).text.splitlines()
    (sample,) = (each for each in lines if each.startswith("capi_dashboard_pool_certificate_expiry"))
    assert float(sample.split()[-1]) == ends[0].timestamp()
