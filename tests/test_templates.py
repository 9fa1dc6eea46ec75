"""The conventions for templates in docs/contributing.md."""

import re
from pathlib import Path

import pytest
from jinja2 import meta, nodes

from pools.web.templating import environment

ROOT = Path(__file__).parent.parent / "templates"
TEMPLATES = {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.rglob("*.html")}
MAX_LINE = 120
FROM_THE_CONTEXT = {"navigation", "selector_box"}
METHODS = re.compile(
    r"get_\w+|items|keys|all|exists|isoformat|has_(next|previous|other_pages)|\w+_page_number"
)


@pytest.fixture(scope="module")
def parsed():
    return {name: environment.current().parse(text) for name, text in TEMPLATES.items()}


def uncalled(tree, kind):
    called = {id(call.node) for call in tree.find_all(nodes.Call)}
    return [each for each in tree.find_all(kind) if id(each) not in called]


def imported(tree):
    return {name for each in tree.find_all(nodes.FromImport) for name in each.names}


def test_lines_are_short():
    too_long = [
        f"{name}:{number}"
        for name, text in TEMPLATES.items()
        for number, line in enumerate(text.splitlines(), 1)
        if len(line) > MAX_LINE
    ]
    assert TEMPLATES and too_long == []


def test_a_name_starts_with_an_underscore_unless_the_template_is_a_whole_page():
    def is_page(name, text):
        return not name.endswith("/_layout.html") and ("{% extends" in text or "<!doctype" in text)

    misnamed = [name for name, text in TEMPLATES.items() if is_page(name, text) == ("/_" in f"/{name}")]
    assert misnamed == []


def test_every_template_compiles_ahead_and_is_not_checked_for_changes():
    environment.compile_templates()
    compiled = environment.current()
    assert {name for _, name in compiled.cache} == TEMPLATES.keys()
    assert compiled.autoescape and not compiled.auto_reload


def test_no_template_sees_the_request(parsed):
    names = {(name, each.name) for name, tree in parsed.items() for each in tree.find_all(nodes.Name)}
    assert [name for name, variable in names if variable == "request"] == []


def test_each_block_of_a_page_can_be_rendered_alone(parsed):
    for name, tree in parsed.items():
        if tree.find(nodes.Extends):
            assert {type(each) for each in tree.body} <= {nodes.Extends, nodes.Block, nodes.Output}, name


def test_whatever_is_called_is_shared_or_imported(parsed):
    """A missing name would fail only in the branch that calls it. This also rules out `super()`."""
    for name, tree in parsed.items():
        for scope in tree.find_all(nodes.Block) if tree.find(nodes.Extends) else [tree]:
            own = imported(scope) | {each.name for each in scope.find_all(nodes.Macro)}
            calls = (each.node for each in scope.find_all(nodes.Call))
            called = {each.name for each in calls if isinstance(each, nodes.Name)}
            assert called - own - environment.current().globals.keys() <= FROM_THE_CONTEXT, name


def test_no_function_or_common_method_is_left_uncalled(parsed):
    """It would count as true."""
    for name, tree in parsed.items():
        functions = environment.current().globals.keys() | imported(tree) | FROM_THE_CONTEXT
        assert not functions & {each.name for each in uncalled(tree, nodes.Name)}, name
        assert not [each.attr for each in uncalled(tree, nodes.Getattr) if METHODS.fullmatch(each.attr)], name


def test_a_macro_is_given_all_that_it_uses(parsed):
    """Unless it is imported with context, the page's variables are missing in it, and so false."""
    imports = [each for tree in parsed.values() for each in tree.find_all(nodes.FromImport)]
    always_with_context = {each.template.value for each in imports} - {
        each.template.value for each in imports if not each.with_context
    }
    for name, tree in parsed.items():
        if tree.find(nodes.Macro) and not tree.find(nodes.Extends) and name not in always_with_context:
            assert not meta.find_undeclared_variables(tree), name
