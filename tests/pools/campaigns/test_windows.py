"""Windows across clock changes."""

from datetime import UTC, datetime, timedelta

import pytest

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
