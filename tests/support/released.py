"""Lists the public functions, classes and methods of this checkout, with their parameters.

At a release, save the output of `python -m tests.support.released` under tests/released/.
"""

import importlib
import inspect
import os
from enum import Enum
from pathlib import Path

import django

ROOT = Path(__file__).parents[2]
PACKAGES = ("capi_dashboard", "pools", "topology")
# Importing these starts a program or reads the user's settings, and they define nothing.
NOT_LIBRARIES = ("__main__", "capi_dashboard.settings", "capi_dashboard.wsgi", "migrations")


def parameters(thing):
    """Such as ["a", "b=", "*", "c="], where "=" marks a default. None if it takes no parameters of ours."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Enum)):
        return None
    try:
        signature = inspect.signature(thing)
    except ValueError:
        return None
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in signature.parameters.values()
    ]
    text = str(inspect.Signature(bare, __validate_parameters__=False))[1:-1].replace("Ellipsis", "")
    return text.split(", ") if text else []


def read_list(path):
    """Yields (module, dotted name, parameters or None)."""
    for line in path.read_text().splitlines():
        if not line.startswith(" "):
            module = line
            yield module, "", None
            continue
        name, opened, rest = line.strip().partition("(")
        yield module, name, [each for each in rest[:-1].split(", ") if each] if opened else None


def _line(name, thing):
    found = parameters(thing)
    return f"  {name}" if found is None else f"  {name}({', '.join(found)})"


def _is_public(name, thing, module):
    defined_here = callable(thing) and getattr(thing, "__module__", None) == module.__name__
    exported = name in getattr(module, "__all__", ())
    return not name.startswith("_") and (defined_here or exported)


def _members(cls):
    kinds = (property, classmethod, staticmethod, Enum)
    for name, member in vars(cls).items():
        written = inspect.isfunction(member) and member.__module__ == cls.__module__
        if not name.startswith("_") and (written or isinstance(member, kinds)):
            yield name


def _lines():
    for path in sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        dotted = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        if any(each in dotted for each in NOT_LIBRARIES) or "._" in dotted:
            continue
        module = importlib.import_module(dotted)
        yield dotted
        for name, thing in list(vars(module).items()):
            if _is_public(name, thing, module):
                yield _line(name, thing)
                if inspect.isclass(thing) and thing.__module__ == dotted:
                    yield from (_line(f"{name}.{each}", getattr(thing, each)) for each in _members(thing))


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    print(*_lines(), sep="\n")
