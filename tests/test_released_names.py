"""A program written against any release can still import and call what it used."""

import functools
import importlib
import re
import subprocess
import sys

import pytest

from tests.support.released import PACKAGES, ROOT, parameters, read_list
from topology._moved.table import MODULES


def _split(listed):
    """Positional parameters, and keyword-only ones."""
    star = next((index for index, each in enumerate(listed) if each.startswith("*")), len(listed))
    return listed[:star], [each for each in listed[star:] if each != "*"]


def accepts_old_calls(old, new):
    def same(before, after):
        return after in (before, f"{before}=")

    (old_positional, old_keywords), (positional, keywords) = _split(old), _split(new)
    kept, rest = positional[: len(old_positional)], positional[len(old_positional) :] + keywords
    return (
        len(kept) == len(old_positional)
        and all(map(same, old_positional, kept))
        and all(any(same(each, now) for now in rest) for each in old_keywords)
        and all(each.endswith("=") or each.startswith("*") or each in old_keywords for each in rest)
    )


@pytest.mark.parametrize(
    ("old", "new", "accepted"),
    [
        ("a b=", "a= b= c= * d=", True),
        ("* a", "* b= a", True),
        ("a b", "b a", False),
        ("a b=", "a", False),
        ("a=", "a", False),
        ("a", "a b", False),
        ("a", "* a", False),
        ("a * b=", "a", False),
    ],
)
def test_which_changes_of_parameters_break_a_caller(old, new, accepted):
    assert accepts_old_calls(old.split(), new.split()) is accepted


_FIELD = object()


def _attribute(owner, name):
    # A property that has become a field of a dataclass is on the instances only.
    return _FIELD if name in getattr(owner, "__dataclass_fields__", ()) else getattr(owner, name)


@pytest.mark.parametrize("listing", sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.stem)
def test_every_released_name_imports_from_its_old_path_with_its_parameters(listing):
    broken = []
    for module, name, old in read_list(listing):
        try:
            thing = functools.reduce(
                _attribute, filter(None, name.split(".")), importlib.import_module(module)
            )
        except (ImportError, AttributeError) as error:
            broken.append(f"{module} {name}: {error}")
            continue
        if old is not None and thing is not _FIELD and not accepts_old_calls(old, parameters(thing) or []):
            broken.append(f"{module} {name}: took {old}, takes {parameters(thing)}")
    assert broken == []


def test_an_old_path_works_as_a_programs_first_import():
    program = """
from pools.rollouts.progress import State
from pools.rollouts import census
import pools.rollouts.measure.progress as progress, pools.rollouts.measure.counts as counts
assert State is progress.RolloutState and census is counts and counts.__spec__.name == counts.__name__
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_the_product_uses_no_old_path():
    old = re.compile(rf"\b(?:from|import) ({'|'.join(map(re.escape, MODULES))})\b")
    sources = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    assert [(path.name, found) for path in sources for found in old.findall(path.read_text())] == []
