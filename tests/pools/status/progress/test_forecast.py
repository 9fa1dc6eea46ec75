from datetime import timedelta

import pytest

from pools.history.rollouts.current_status import headline
from pools.status.progress.forecast import forecast
from pools.status.progress.progress import Progress, RolloutState
from pools.status.state.target import Forecast
from tests.support.objects import NOW
from tests.support.paces import HELD_OUT, score


def test_the_range_holds_about_four_finishes_in_five_on_paces_it_was_not_tuned_on():
    result = score(HELD_OUT, seed=7, rollouts=800)

    assert 0.75 <= result.coverage <= 0.88
    assert result.width < 0.75


@pytest.mark.parametrize(
    ("marks", "width"), [([], 1), ([0], 1), ([0, 60], 1), ([0, 60, 61, 62], 5), ([0, 0, 0], 1)]
)
def test_too_little_to_go_on_gives_none(marks, width):
    assert forecast(marks, 10, width, []) is None


def test_a_steady_pace_narrows_the_range():
    early, late = (forecast([60 * index for index in range(count)], 10, 1, []) for count in (3, 30))

    assert early.likely == late.likely == 600
    assert late.latest - late.earliest < (early.latest - early.earliest) / 3


def test_its_own_pace_outweighs_history_as_it_goes():
    assert forecast([0], 10, 1, [600]).likely == 6000
    assert forecast([60 * index for index in range(60)], 10, 1, [600]).likely < 800


@pytest.mark.parametrize(
    ("minutes", "words"),
    [
        ((12.4, 17.2), "about 12 to 18 minutes left"),
        ((130, 290), "about 2 to 5 hours left"),
        ((-1, 2.5), "under 3 minutes left"),
        ((0.1, 0.5), "under 1 minute left"),
        ((-5, -1), "taking longer than expected"),
        (None, "too early to say when it will finish"),
    ],
)
def test_the_time_left_in_words(minutes, words):
    low, high = (NOW + timedelta(minutes=each) for each in minutes or (0, 0))
    sentence = "14 of 20 machines on v1.34.1"
    progress = Progress(
        RolloutState.ROLLING, 14, 20, sentence=sentence, forecast=minutes and Forecast(low, low, high)
    )

    assert headline(progress, NOW) == f"{sentence}, {words}"
