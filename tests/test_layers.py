"""import-linter checks the layers that pyproject.toml lists. A module that it does not list would go free."""

import re
import tomllib

from tests.support.released import ROOT


def test_every_module_of_pools_is_in_a_layer():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if each.get("containers") == ["pools"])
    listed = tuple(f"{name}." for name in re.findall(r"[\w.]+", " ".join(contract["layers"])))
    paths = (path.relative_to(ROOT / "pools") for path in (ROOT / "pools").rglob("*.py"))
    modules = [".".join(path.with_suffix("").parts) for path in paths if path.name != "__init__.py"]
    assert [each for each in modules if not f"{each}.".startswith(listed) and "migrations" not in each] == []
    assert "ignore_imports" not in contract


def test_no_service_imports_djangos_http():
    """import-linter cannot forbid a part of another project's package."""
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if each.get("forbidden_modules") == ["ninja"])
    services = [ROOT / name.replace(".", "/") for name in contract["source_modules"]]
    paths = [path for each in services for path in (*each.rglob("*.py"), each.with_suffix(".py"))]
    assert [path.name for path in paths if path.exists() and "django.http" in path.read_text()] == []
