"""When a campaign starts and repeats, and the age that its repeats hold machines to."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pools.campaigns.intent import parse_intent
from pools.campaigns.schedules.terms import age_limit
from pools.campaigns.timing import Repeat
from pools.fleet.errors import InputError

NOW = datetime(2027, 1, 2, 10, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")
WEEKLY = {"schedule": "0 2 * * mon", "time_zone": "europe/berlin"}


def parsed(**more):
    return parse_intent(
        {"name": "Fresh", "change": {"rollout": True}, "waves": [{"selector": ""}]} | more, NOW
    )


@pytest.mark.parametrize(
    "text",
    ["2027-01-05T21:00Z", "2027-01-05t22:00:00+01:00", " 2027-01-05 21:00 UTC", "2027-01-05T21:00:00.000Z"],
)
def test_a_start_is_read_as_people_write_it(text):
    assert parsed(not_before=text).not_before == datetime(2027, 1, 5, 21, tzinfo=UTC)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"not_before": "2027-01-05T22:00"}, "has no time zone"),
        ({"not_before": "2027-01-05"}, "has no time zone"),
        ({"not_before": "2027-01-02T10:30+01:00"}, "has passed"),
        ({"not_before": "0001-01-01T00:00+10:00"}, "has passed"),
        ({"not_before": "9999-12-31T23:00-10:00"}, "180 days at most"),
        ({"not_before": "tomorrow"}, "is not a time"),
        ({"not_before": ""}, "is not a time"),
        ({"repeat": {}}, "missing required field"),
        ({"repeat": WEEKLY | {"schedule": "weekly"}}, "not a cron schedule"),
        ({"repeat": WEEKLY | {"schedule": "0 2 30 2 *"}}, "not a cron schedule"),
        ({"repeat": WEEKLY | {"time_zone": "Mars"}}, "not a time zone"),
        ({"repeat": WEEKLY | {"max_machines": 0}}, "max_machines"),
        ({"repeat": WEEKLY, "change": {"versions": ["v1.34.2"]}}, "only a rollout can repeat"),
    ],
)
def test_what_is_wrong_is_named(more, message):
    with pytest.raises(InputError, match=message):
        parsed(**more)


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        ("2027-03-27", ["27 02:30", "28 03:00", "29 02:30"]),
        ("2027-10-30", ["30 02:30", "31 02:30", "01 02:30"]),
    ],
)
def test_a_night_on_which_the_clocks_change_has_one_run(day, expected):
    repeat, start = Repeat("30 2 * * *", "Europe/Berlin"), datetime.fromisoformat(f"{day}T00:00Z")
    # Whenever a worker asks, also in the hour that comes twice.
    moments = [start + timedelta(minutes=10 * each) for each in range(6 * 48)]
    assert all(repeat.next_after(each) > each for each in moments)
    times = sorted(set(map(repeat.next_after, moments)))
    assert [f"{each.astimezone(BERLIN):%d %H:%M}" for each in times] == expected


@pytest.mark.parametrize(
    ("cron", "hours"),
    [
        ("0 2 * * mon", 168),
        ("0 2 * * mon-fri", 72),
        ("0 2 1 * *", 744),
        ("0 1,23 * * *", 22),
        ("* * * * *", 1 / 60),
    ],
)
def test_the_longest_gap_between_runs(cron, hours):
    assert Repeat(cron, "UTC").longest_gap == timedelta(hours=hours)


def test_it_says_how_old_a_machine_can_get_and_when_the_cap_is_too_low():
    intent = parsed(change={"rollout": True, "older_than_days": 30}, repeat=WEEKLY)
    assert intent.repeat == Repeat("0 2 * * mon", "Europe/Berlin", 50)
    reached, advice = age_limit(intent, 250)
    assert "37 days old" in reached
    assert "no machine older than 30 days, take pools at 22 days" in advice
    assert "900 machines take at least 18 runs" in list(age_limit(intent, 900))[-1]
