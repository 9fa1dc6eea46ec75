import pytest

from topology.text import safe_text, safe_values, without_invisible

SCOTLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


@pytest.mark.parametrize(
    "character",
    "\0\a\b\r\x1b\x7f\x85\x9b\xad\u061c\u200b\u200d\u200f\u2028\u202a\u202e\u2066\u2069\ufeff\ud800\U000e0041",
    ids=ascii,
)
def test_what_drives_reorders_or_hides_is_spelt_out(character):
    spelt = f"a{ascii(character)[1:-1]}b"
    assert safe_text(f"a{character}b") == safe_text(f"a{character}b", lines=True) == spelt
    assert safe_text(spelt) == spelt


def test_an_override_is_spelt_out_in_any_script():
    assert safe_text("東\u202e京\u2067") == r"東\u202e京\u2067"


@pytest.mark.parametrize(
    "text",
    [
        "Zürich\xa0東京\u3000서울",
        "\u05e9\u05dc\u05d5\u05dd\u200f (1)",
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
        "क्\u200dष ไทย\u200bไทย",
        "👩🏽\u200d💻 🏳\ufe0f\u200d🌈 1\ufe0f\u20e3 🇩🇪 \U0001fae9",
        SCOTLAND,
    ],
    ids=ascii,
)
def test_other_scripts_and_emoji_survive(text):
    assert safe_text(text) == text


def test_line_breaks_stay_only_when_asked_for():
    assert safe_text("a\r\nb\tc") == r"a\r\nb\tc"
    assert safe_text("a\r\nb\tc", lines=True) == "a\nb\tc"


def test_every_text_in_a_document_is_made_safe():
    assert safe_values({"\x1b": [1, None, ("\u202e",)]}) == {r"\x1b": [1, None, [r"\u202e"]]}


def test_a_pasted_name_loses_its_marks_and_keeps_its_spaces():
    assert without_invisible("\ufeff\u2066web\xad-1\u2069\r\n\u202adb\u202c\t") == "web-1\r\ndb\t"
