"""When a campaign's stages end."""

from datetime import UTC, datetime

from pools.campaigns.forecast import forecast_stages
from pools.campaigns.intent import Wave
from pools.campaigns.models import CampaignStep
from pools.campaigns.windows import StartWindow

NIGHTS = StartWindow("0 22 * * *", "0 6 * * *", "Europe/Berlin")


def utc(text):
    return datetime.fromisoformat(f"2026-{text}").replace(tzinfo=UTC)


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
