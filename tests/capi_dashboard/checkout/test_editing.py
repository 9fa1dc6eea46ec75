"""The editor, on random documents. PyYAML, which shares no code with it, reads the results."""

import copy
import json
import random
import re

import pytest
import yaml

from capi_dashboard.checkout.editing import ABSENT, AliasError, edit, edit_embedded

SCALARS = [
    0,
    3,
    -1,
    2.5,
    True,
    False,
    None,
    "web",
    "v1.33.1",
    "1.30",
    "3",
    "no",
    "y",
    "null",
    "",
    "1e3",
    "1:30",
]
SCALARS += [
    "2027-01-02",
    "2027-13-45",
    "0o17",
    "1_000",
    "a: b",
    "#x",
    "it's",
    'a"b',
    "é🎉",
    "a\nb",
    " x",
    "*a",
    "\x85",
]
KEYS = ["a", "b", "name", "spec", "x.io/min-size", "on", "1"]


def random_value(chance, depth):
    roll = chance.random()
    if not depth or roll < 0.4:
        return chance.choice(SCALARS)
    if roll < 0.6:
        return [random_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return {key: random_value(chance, depth - 1) for key in chance.sample(KEYS, chance.randrange(4))}


class Typist:
    """Writes a document in mixed styles, with numbered comments."""

    def __init__(self, chance):
        self.chance, self.comments = chance, 0
        self.indent, self.dash = chance.choice([2, 4]), chance.choice([0, 2, 4])

    def comment(self, margin):
        self.comments += 1
        return f"{margin}# note {self.comments}" if self.chance.random() < 0.3 else ""

    def flat(self, value):
        if isinstance(value, dict):
            return (
                "{" + ", ".join(f"{self.flat(key)}: {self.flat(each)}" for key, each in value.items()) + "}"
            )
        if isinstance(value, list):
            return "[ " + ",".join(map(self.flat, value)) + " ]"
        if value in ("web", "v1.33.1", "a", "b", "name", "spec"):
            return self.chance.choice(["{}", "{}", "'{}'", '"{}"']).format(value)
        return json.dumps(value, ensure_ascii=value == "\x85")

    def lines(self, value):
        is_list = isinstance(value, list)
        for key, each in enumerate(value) if is_list else value.items():
            head, roll = "-" if is_list else f"{self.flat(key)}:", self.chance.random()
            yield from [self.comment("")] * (roll < 0.3)
            if isinstance(each, dict | list) and each and self.chance.random() < 0.8:
                inner = list(self.lines(each))
                if is_list and inner[0] and not inner[0].startswith("#"):
                    yield from (f"- {inner[0]}", *(f"  {line}" for line in inner[1:]))
                    continue
                margin = " " * (self.dash if isinstance(each, list) and not is_list else self.indent)
                yield from (head + self.comment(" "), *(margin + line for line in inner))
            elif each in ("web", "a\nb") and roll > 0.6:
                yield from (f"{head} |-", *(f"  {line}" for line in each.split("\n")))
            elif each is None and roll > 0.5:
                yield head + self.comment(" ")
            else:
                yield f"{head} {self.flat(each)}{self.comment('  ')}"


def random_edit(chance, data):
    """Changes `data`, and returns the steps, the value and what was there."""
    steps, parent = [], data
    while True:
        keys = list(range(len(parent)) if isinstance(parent, list) else parent)
        if not keys or chance.random() < 0.15:
            value, key = random_value(chance, 2), len(parent) if isinstance(parent, list) else "new"
            parent.append(value) if isinstance(parent, list) else parent.update(new=value)
            return (*steps, key), value, ABSENT
        key = chance.choice(keys)
        steps.append(key)
        old = parent[key]
        if isinstance(old, dict | list) and chance.random() < 0.8:
            parent = old
        elif chance.random() < 0.4:
            del parent[key]
            return tuple(steps), ABSENT, old
        else:
            parent[key] = random_value(chance, 2)
            return tuple(steps), parent[key], old


def canonical(data):
    return json.dumps(data, sort_keys=True)


def check_seed(seed):
    chance = random.Random(seed)
    data = {
        "kind": "Pool",
        "status": {},
        "spec": {key: random_value(chance, 3) for key in chance.sample(KEYS, 3)},
    }
    newline = chance.choice(["\n", "\r\n"])
    text = newline.join(Typist(chance).lines(data)) + chance.choice([newline, ""])
    assert canonical(yaml.safe_load(text)) == canonical(data)
    data = copy.deepcopy(data)
    steps, value, old = random_edit(chance, data["spec"])

    edited = edit(text, ("spec", *steps), value)

    assert canonical(yaml.safe_load(edited)) == canonical(data)
    assert edit(edited, ("spec", *steps), value) == edited or value is ABSENT
    assert edited.endswith("\n") == text.endswith("\n")
    assert not re.search("[\r\n]", edited.replace(newline, ""))
    if not isinstance(old, dict | list):
        before, after = text.split(newline), edited.split(newline)
        # Only a block of text spans lines, and an emptied section gains its brackets.
        assert sum(line not in after for line in before) <= (4 if "|-" in text else 2)
        lost = set(re.findall(r"# note \d+", text)) - set(re.findall(r"# note \d+", edited))
        own_lines = {line.strip() for line in before}
        assert not (lost & own_lines if value is ABSENT else lost)


@pytest.mark.parametrize("first", range(0, 600, 200))
def test_random_edits_change_only_their_value(first):
    for seed in range(first, first + 200):
        check_seed(seed)


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("a: 'x' # c\n", "y", "a: 'y' # c\n"),
        ("a: '1'\n", 2, "a: 2\n"),
        ("a: &unused x\n", "z", "a: &unused z\n"),
        ("a: !!str 1\n", "2", 'a: !!str "2"\n'),
        ("a: >- # c\n  x\nb: 1\n", "z", "a: >- # c\n  z\nb: 1\n"),
        ("a:\n  x\nb: 1\n", "z", "a:\n  z\nb: 1\n"),
        ("a: {} # c\nb:\n    c: 1\n", {"d": [1]}, "a: # c\n    d:\n        - 1\nb:\n    c: 1\n"),
    ],
)
def test_a_value_keeps_its_manner(text, value, expected):
    assert edit(text, ("a",), value) == expected


@pytest.mark.parametrize("steps", [("a", "n"), ("b", "n"), ("c", "n"), ("a", "new"), ("b",)])
def test_a_value_that_an_alias_shares_is_not_edited(steps):
    with pytest.raises(AliasError):
        edit("a: &a {n: 1}\nb: *a\nc:\n  <<: *a\n", steps, 2)


def test_an_inline_patch_is_edited_where_it_stands():
    text = "patch: |- # c\r\n    a: 1\r\n  \r\n    ---\r\n    a: 1 # d\r\ntarget: {}\r\n"
    assert edit_embedded(text, ("patch",), 1, ("b",), 2) == text.replace("# d\r\n", "# d\r\n    b: 2\r\n")
