import math
from datetime import UTC, datetime

import pytest

from pools.fleet.ages import parse_age
from pools.fleet.errors import InputError

DAY = 86400


@pytest.mark.parametrize(
    ("least", "most", "spellings"),
    [
        (45, math.inf, ["45", "45d", " 45 Days ", "45.", "over-45d", "> 45d", "45d+", "older than 45 days"]),
        (0.5, math.inf, ["12h", "12 hrs", "0.5", "720min", "12 hours old"]),
        (14, math.inf, ["2 weeks", "2w", "2 we", "1w7d"]),
        (60, math.inf, ["2 months", "2mo"]),
        (0, 1, ["under-1d", "<24h", "younger than 1 day"]),
        (7, 30, ["7-30d", "7 to 30", "1w - 30d", "30-7d"]),
        (0.25, 0.5, ["6-12h"]),
    ],
)
def test_an_age_is_read_as_people_type_it(least, most, spellings):
    assert {parse_age(each) for each in spellings} == {(least * DAY, most * DAY)}


@pytest.mark.parametrize(
    "typed",
    ["old", "-5", "d", "1,5", "4 5", "5 parsecs", "1e9", "nan", "over", "7-", "9" * 30, "1d" * 99, "²"],
)
def test_anything_else_is_refused_with_examples(typed):
    with pytest.raises(InputError, match=r"is not an age.*45d"):
        parse_age(typed)


def test_an_m_is_not_guessed_at():
    with pytest.raises(InputError, match="minutes or months"):
        parse_age("3m")


def test_an_unknown_age_is_in_no_range_and_a_clock_that_is_ahead_is_young():
    now = datetime.now(UTC)
    assert not any(0 in parse_age(each).creation_times(now) for each in ("1d", "0", "under 9999999y"))
    assert int(now.timestamp()) + 5 in parse_age("under-1d").creation_times(now)
