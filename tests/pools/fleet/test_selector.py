import pytest

from pools.access.selector import MAX_SELECTOR
from pools.fleet.labels import completions, likely_typos
from pools.fleet.selector import SelectorError, parse_selector
from pools.fleet.versions import matches_version

THINGS = {
    "a": {"team": "ml", "env": "prod", "tier": "3", "example.com/owner": "Ann"},
    "b": {"team": "web", "env": "staging", "tier": "10", "blank": ""},
    "c": {"tier": "gold", "in": "notin"},
}
KNOWN = {"team": {"ml", "web"}, "tier": {"3"}, "cluster.x-k8s.io/cluster-name": {"shop"}}


@pytest.mark.parametrize(
    ("text", "matched"),
    [
        ("", "abc"),
        (" \n", "abc"),
        ("team=ml", "a"),
        ("team==ml", "a"),
        ("team=ML", ""),
        ("team!=ml", "bc"),
        ("team in (ml,web)", "ab"),
        ("team in(ml)", "a"),
        ("team notin ( ml , web )", "c"),
        ("team", "ab"),
        ("!team", "c"),
        ("tier>3", "b"),
        ("tier<10", "a"),
        ("blank=", "b"),
        ("blank=,team", "b"),
        ("blank in ()", "b"),
        ("blank in (x,)", "b"),
        ("in in (notin)", "c"),
        ("example.com/owner=Ann", "a"),
        ("team in (ml,web), env != prod, !gone", "b"),
        ("team=ml,team=web", ""),
        ("\u00a0team\u00a0=\u00a0ml\r\n", "a"),
        ("-l 'team in (ml)'", "a"),
        ("--selector=team=ml", "a"),
        ("\u201cteam=ml\u201d", "a"),
    ],
)
def test_what_a_selector_matches(text, matched):
    selector = parse_selector(text)
    assert "".join(name for name, labels in THINGS.items() if selector.matches(labels)) == matched
    assert parse_selector(selector.text) == selector


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("team=ml,", "a comma needs a label on each side"),
        ("=ml", "name is missing before '='"),
        ("team:ml", "write name=value"),
        ("team ml", "after 'team' comes ="),
        ("team=ml env=prod", "a comma is missing"),
        ("team=ml|web", "write team in (a,b)"),
        ("team=m*", "not a label's value"),
        ("team===ml", "out of place"),
        ("team in (ml", "between '(' and ')'"),
        ("team in ml", "between '(' and ')'"),
        ("team in (ml web)", "a comma is missing"),
        ("team in (ml))", "out of place"),
        ("!team=ml", "write name!=value"),
        ("tier>gold", "needs a whole number"),
        ("Example.com/owner", "not a label's name"),
        ("a/b/c", "not a label's name"),
        ("t\u00e9am", "not a label's name"),
        ("team=\x00", "not a label's value"),
        (f"team={'x' * 64}", "at most 63"),
        ("a," * MAX_SELECTOR, "at most 1,000 characters"),
    ],
    ids=lambda each: ascii(each[:24]),
)
def test_a_bad_selector_is_refused_with_the_cause(text, cause):
    with pytest.raises(SelectorError) as refused:
        parse_selector(text)
    assert cause in refused.value.message


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("", ["team=", "tier=", "cluster.x-k8s.io/cluster-name="]),
        ("tea", ["team=ml", "team=web"]),
        ("tier=3, team != W", ["tier=3, team != web"]),
        ("team in (ml, w", ["team in (ml, web)"]),
        ("!ti", ["!tier"]),
        ("nothing=", []),
        ("team in (ml)", []),
    ],
)
def test_suggestions_carry_on_from_what_is_typed(typed, offered):
    assert completions(typed, KNOWN) == offered


def test_a_name_or_value_that_nothing_has_is_pointed_out():
    assert likely_typos(parse_selector("taem=ml,team in (ML,web),tier!=3"), KNOWN) == [
        "No cluster or pool has the label taem. Did you mean team?",
        "No cluster or pool has team=ML. Did you mean ml?",
    ]


@pytest.mark.parametrize("typed", ["v1.33.4", "1.33.4", "V1.33.4", " 1.33 ", "v1.33.x"])
def test_a_version_matches_however_it_is_typed(typed):
    versions = ["v1.33.4", "v1.33.4-eks-1", "v1.3.4", "v1.34.4", "v1.330.4", ""]
    assert [each for each in versions if matches_version(typed, each)] == versions[:2]


def test_a_patch_matches_no_other_patch():
    assert not any(matches_version("1.33.4", each) for each in ("v1.33.40", "v1.33.5", "v1.33"))
