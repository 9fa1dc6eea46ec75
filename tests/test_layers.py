"""What import-linter cannot check of the layers."""

from tests.support import ROOT


def test_no_service_imports_djangos_http():
    """import-linter cannot forbid a part of another project's package."""
    layers = ("campaigns", "history", "actions", "notifications", "fleet", "status")
    paths = [path for layer in layers for path in (ROOT / "pools" / layer).rglob("*.py")]
    assert paths
    assert [path.name for path in paths if "django.http" in path.read_text()] == []
