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
