"""Keeps released import paths working after their modules and names have moved.

It is in `topology` because that is the one package that the other two may import.
"""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from topology._moved.table import MODULES, NAMES


@functools.cache
def _moved_names(module: str) -> dict[str, str]:
    """An old module is an alias of the new module object, so one lookup serves both names."""
    rows = (names for old, names in NAMES.items() if MODULES.get(old, old) == module)
    return {old: new for names in rows for old, new in names.items()}


def _find_name(module: str, name: str) -> object:
    new = _moved_names(module).get(name)
    if new is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(new if ":" in new else f"{module}:{new}")


class _Alias(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MODULES[module.__name__])


class _WithMovedNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = functools.partial(_find_name, module.__name__)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in MODULES:
            return ModuleSpec(name, _Alias())
        spec = PathFinder.find_spec(name, path) if _moved_names(name) else None
        if spec and spec.origin:
            spec.loader = _WithMovedNames(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
