"""The labels in a fleet: what to suggest for a selector, and why one matches less than was meant."""

import difflib
import re
from collections import defaultdict

from pools.access.selector import LabelSelector
from pools.fleet.contents import Fleet

MOST_SUGGESTED = 30

# The test that is being typed, at the end of a selector.
_IN_A_SET = re.compile(r"(?P<key>[^\s,=!()]+)\s+(?:not)?in\s*\((?:[^()]*,)?\s*(?P<typed>[^\s,()]*)$")
_AFTER_A_SIGN = re.compile(r"(?P<key>[^\s,=!()]+)\s*(?:==?|!=)\s*(?P<typed>[^\s,=()]*)$")
_A_KEY = re.compile(r"(?:^|,)\s*(?P<negated>!?)\s*(?P<typed>[^\s,=!()]*)$")


def labels_in(fleet: Fleet) -> dict[str, set[str]]:
    """Each label of a cluster or pool, with the values that it has."""
    found = defaultdict(set)
    for labels in (row.summary.labels for rows in (fleet.clusters, fleet.pools) for row in rows):
        for key, value in labels.items():
            found[key].add(value)
    return dict(found)


def is_bookkeeping(key: str) -> bool:
    """Whether Cluster API sets this label for its own use."""
    return key.partition("/")[0].endswith("cluster.x-k8s.io")


def completions(text: str, labels: dict[str, set[str]]) -> list[str]:
    """Whole selectors that carry on from what has been typed."""
    if match := _IN_A_SET.search(text) or _AFTER_A_SIGN.search(text):
        closing = ")" if match.re is _IN_A_SET else ""
        values = sorted(labels.get(match["key"], ()))
        endings = [value + closing for value in values if match["typed"].lower() in value.lower()]
    elif match := _A_KEY.search(text):
        keys = [key for key in labels if match["typed"].lower() in key.lower()]
        keys.sort(key=lambda key: (is_bookkeeping(key), key))
        if len(keys) == 1 and not match["negated"]:
            endings = [f"{keys[0]}={value}" for value in sorted(labels[keys[0]])]
        else:
            endings = [key if match["negated"] else f"{key}=" for key in keys]
    else:
        return []
    return [text[: match.start("typed")] + ending for ending in endings[:MOST_SUGGESTED]]


def likely_typos(
    selector: LabelSelector, labels: dict[str, set[str]], what: str = "cluster or pool"
) -> list[str]:
    """A sentence for each name or value in the selector that nothing has."""
    notes = []
    for test in selector.tests:
        if test.key not in labels:
            notes.append(f"No {what} has the label {test.key}.{_guess(test.key, set(labels))}")
        elif test.operator in ("In", "NotIn"):
            known = labels[test.key]
            unknown = (value for value in test.values if value not in known)
            notes += [f"No {what} has {test.key}={each}.{_guess(each, known)}" for each in unknown]
    return notes


def _guess(typed: str, known: set[str]) -> str:
    by_lower_case = {each.lower(): each for each in sorted(known)}
    close = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""
