import json

import pytest

from topology.documents import MAX_DEPTH, DocumentError, parse_documents, read_documents
from topology.providers import load_profiles
from topology.providers.loading import ProfileError

VALUE = {"city": "Zürich", "zones": ["a", "b"]}
TEXT = "city: Zürich\nzones:\n- a\n- b\n"


def tower(levels, layer):
    """Each level refers to the one before it."""
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {layer(f'*a{n}')}\n" for n in range(levels))


BOMB = tower(30, lambda alias: f"[{', '.join([alias] * 9)}]")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [TEXT, TEXT.replace("\n", "\r\n"), f"---\n{TEXT}---\n", json.dumps(VALUE, indent="\t")]
)
def test_text_is_read_however_it_was_saved(text, encoding):
    assert parse_documents(text.encode(encoding), "The file") == [VALUE]


@pytest.mark.parametrize(
    "text",
    [
        "010",
        "08",
        "0x10",
        "0b1",
        "1_000",
        "1:30",
        "1:30.5",
        "1.30",
        "1.0e+3",
        ".inf",
        "no",
        "On",
        "YES",
        "2026-01-01",
        "2024-13-45",
        "=",
    ],
)
def test_what_yaml_would_turn_into_something_else_stays_as_written(text):
    assert parse_documents(f"{text}: {text}".encode(), "The file") == [{text: text}]


def test_plain_numbers_and_switches_are_read():
    text = b"[0, 10, -3, 1.5, 7.0, true, False, null, ~, !!str 7, '7']"
    assert parse_documents(text, "The file") == [[0, 10, -3, 1.5, 7.0, True, False, None, None, "7", "7"]]


def test_a_kubeconfig_is_read_as_kubectl_reads_it():
    assert parse_documents(b"a: 1\na: yes", "The file", strict=False) == [{"a": True}]


def test_a_profile_may_say_yes_and_no(tmp_path):
    (path := tmp_path / "profile.yaml").write_text(
        "kind: ExampleMachinePool\nprovider: Example\nmachines: always\ndeletion_terminates: yes\n"
        "title: Example\nlists_late: off\ncloud_drains: no\n"
        "fields: {spot: [{path: spec.spot, equals: [Yes]}, {path: spec.share, below: 010}]}"
    )
    (profile,) = (each for each in load_profiles(path).entries if getattr(each, "provider", "") == "Example")
    assert (profile.deletion_terminates, profile.lists_late, profile.cloud_drains) == (True, False, "no")
    assert [(each.equals, each.below) for each in profile.fields.spot] == [(("Yes", True), None), ((), 10)]


def test_anchors_and_merges_work():
    text = b"base: &base {size: 1, zone: a}\nsame: *base\nlarger: {<<: *base, size: 2}"
    (document,) = parse_documents(text, "The file")
    assert (document["same"], document["larger"]) == ({"size": 1, "zone": "a"}, {"size": 2, "zone": "a"})


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert parse_documents(text.encode(), "The file") == [json.loads(text)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT.encode("cp1252"), "byte 8 cannot be decoded as text"),
        (TEXT.encode("utf-16-le"), "cannot be decoded as text"),
        ("[" * 500_000 + "]" * 500_000, "nested too deeply"),
        ("- " * 500_000, "nested too deeply"),
        (tower(MAX_DEPTH, lambda alias: f"[{alias}]"), "nested too deeply"),
        (BOMB, "aliases expand"),
        (tower(40, lambda alias: f"{{<<: [{alias}, {alias}]}}"), "aliases expand"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 20}]", "aliases expand"),
        ("a: &a [*a]", "complete anchor"),
        ("a: 1\nb: {c: d}\na: 2", "line 3, column 1: it has the key a twice"),
        ("a: 'planted-secret", "line 1, column 19"),
        ("a: !planted-secret x", "tags are not accepted"),
        ("a: !!bool planted-secret", "tags are not accepted"),
        ("a:\n\tb: 1", "line 2, column 1: .* Indent with spaces"),
        ("a:\xa01\nb: 2", "a plain space follows"),
        ("a: !!int 010", "tags are not accepted"),
        ("? [planted-secret]\n: x", "a tag or key"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_refusal_names_the_cause_and_quotes_no_value(content, words):
    with pytest.raises(DocumentError, match=f"^The file .*{words}") as raised:
        parse_documents(content if isinstance(content, bytes) else content.encode(), "The file")
    assert "planted-secret" not in str(raised.value)


def test_a_file_may_be_as_large_as_its_limit(tmp_path):
    path = tmp_path / "file.yaml"
    path.write_text("a".ljust(1_000_000))
    assert read_documents(path, "The file") == ["a"]
    path.write_text("a".ljust(1_000_001))
    with pytest.raises(DocumentError, match="over the limit of 1 MB"):
        read_documents(path, "The file")


def test_an_alias_bomb_as_a_profiles_kind_is_refused(tmp_path):
    (tmp_path / "bomb.yaml").write_text(f"{BOMB}kind: *a30")
    with pytest.raises(ProfileError, match="aliases expand"):
        load_profiles(tmp_path / "bomb.yaml")
