"""What import-linter cannot check of the layers."""

import re

from tests.support import ROOT
from topology.providers import BUILT_IN


def test_no_service_imports_djangos_http():
    """import-linter cannot forbid a part of another project's package."""
    layers = ("campaigns", "history", "actions", "notifications", "fleet", "status")
    paths = [path for layer in layers for path in (ROOT / "pools" / layer).rglob("*.py")]
    assert paths
    assert [path.name for path in paths if "django.http" in path.read_text()] == []


def test_pools_names_no_control_plane_kind_or_condition():
    names = {kind for _, kind in BUILT_IN.control_planes} | set(BUILT_IN.by_worker_bootstrap)
    names |= {*BUILT_IN.etcd, *BUILT_IN.checks, *BUILT_IN.up_to_date, *BUILT_IN.activities}
    names |= {*BUILT_IN.etcd_member, *BUILT_IN.components, *BUILT_IN.member_labels, "is_kubeadm", "KUBEADM"}
    pattern = re.compile("|".join(map(re.escape, names)))
    files = [*(ROOT / "pools").rglob("*.py"), *(ROOT / "templates").rglob("*.html")]
    assert len(files) > 100
    assert {str(file): found for file in files if (found := pattern.findall(file.read_text()))} == {}


def test_no_test_imports_another():
    imports_a_test = re.compile(r"^\s*(?:from|import) tests\.\S*\btest_", re.MULTILINE)
    paths = list((ROOT / "tests").rglob("*.py"))
    assert paths
    assert [path.name for path in paths if imports_a_test.search(path.read_text())] == []
