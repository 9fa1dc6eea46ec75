"""Windows across clock changes, and the forecast."""

from datetime import UTC, datetime, timedelta

import pytest

from pools.campaigns.forecast import forecast_stages
from pools.campaigns.intent import Wave
from pools.campaigns.models import CampaignStep
from pools.campaigns.windows import StartWindow

NIGHTS = StartWindow("0 22 * * *", "0 6 * * *", "Europe/Berlin")
SMALL_HOURS = StartWindow("30 2 * * *", "0 4 * * *", "Europe/Berlin")


def utc(text):
    return datetime.fromisoformat(f"2026-{text}").replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("window", "opens", "closes"),
    [
        (NIGHTS, "01-10 21:00", "01-11 05:00"),
        (NIGHTS, "03-28 21:00", "03-29 04:00"),  # The night is an hour shorter,
        (NIGHTS, "10-24 20:00", "10-25 05:00"),  # and an hour longer.
        (SMALL_HOURS, "03-29 01:00", "03-29 02:00"),  # There is no 02:30,
        (SMALL_HOURS, "10-25 00:30", "10-25 03:00"),  # and there are two.
        (StartWindow("0 22 * * fri", "0 6 * * *", "America/New_York"), "07-04 02:00", "07-04 10:00"),
    ],
)
def test_a_window_follows_the_local_clock(window, opens, closes):
    opens, closes = utc(opens), utc(closes)
    times = [opens + timedelta(minutes=minutes) for minutes in range(-180, 780, 10)]
    assert [each for each in times if window.is_open(each)] == [
        each for each in times if opens <= each < closes
    ]
    assert window.next_open(opens - timedelta(hours=3)) == opens
    assert not window.is_open(opens - timedelta(microseconds=1))


def steps_of(*rows):
    return [
        CampaignStep(
            id=number, number=number, wave=wave, cluster=cluster, uid=pool, leads=pool == "cp", seconds=3600
        )
        for number, (wave, cluster, pool) in enumerate(rows, 1)
    ]


def test_the_forecast_counts_order_concurrency_soaks_and_windows():
    waves = [Wave("", concurrency=2, soak_seconds=1800), Wave("", window=NIGHTS)]
    steps = steps_of(
        (1, "a", "cp"), (1, "a", "x"), (1, "a", "y"), (1, "a", "z"), (2, "b", "cp"), (2, "b", "x")
    )
    assert forecast_stages(waves, steps, utc("01-10 12:00")) == {1: utc("01-10 15:30"), 3: utc("01-10 23:00")}
    # The window closes after the second wave's first step.
    assert forecast_stages(waves, steps, utc("01-10 01:00"))[3] == utc("01-10 22:00")


def test_the_forecast_learns_from_finished_steps():
    done, _ = steps = steps_of((1, "a", "cp"), (1, "a", "x"))
    done.state, done.started_at, done.finished_at = "succeeded", utc("01-10 10:00"), utc("01-10 12:00")
    assert forecast_stages([Wave("")], steps, utc("01-10 12:00")) == {1: utc("01-10 14:00")}
