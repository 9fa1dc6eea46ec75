"""Fixed seeds, and proof that the checks notice two ways to lose a page. `make soak` plays thousands."""

from collections import defaultdict

import pytest

from pools.fleet import problems
from pools.history.problems import notifications
from pools.status.health.findings import LEVELS
from tests.simulation.story import DAYS, ONE_SPELL, play

pytestmark = [pytest.mark.slow, pytest.mark.django_db]


@pytest.mark.parametrize("seed", range(2))
def test_every_promise_holds_for_days(seed):
    outcome = play(seed, DAYS)
    assert not outcome.failures, outcome.report()


@pytest.mark.parametrize("seed", range(8))
def test_every_promise_holds_through_a_bad_spell(seed):
    outcome = play(seed, ONE_SPELL)
    assert not outcome.failures, outcome.report()


def first_to_break(check):
    """Among the seeds that pass above."""
    outcomes = (play(seed, ONE_SPELL) for seed in range(8))
    found = next((each for each in outcomes if check in {failure.check for failure in each.failures}), None)
    assert found, f"No seed breaks the check {check!r}"
    return found


def test_it_fails_if_every_dead_node_has_one_cause(monkeypatch):
    def cause(finding, *place, original=problems._cause):
        return "dead Node" if finding.code == "node-not-ready" else original(finding, *place)

    monkeypatch.setattr(problems, "_cause", cause)
    outcome = first_to_break("unrelated")

    report = outcome.report()
    assert report.startswith(f"Seed {outcome.seed} ")
    assert "are one problem, and have nothing in common" in report
    assert report.count(" dies") >= 2


def test_it_fails_if_a_message_needs_the_count_to_pass_its_peak(monkeypatch):
    peaks = defaultdict(int)

    def decide_news(told, known, rows, covers, now, original=notifications.decide_news):
        decision = original(told, known, rows, covers, now)
        news = decision.news
        if not news or news.kind not in ("opened", "worsened"):
            return decision
        key = covers.args[0].name, rows[0].problem_id
        peak = peaks[key] if told else 0
        peaks[key] = max(peak, len(news.still_open))
        if told and len(news.still_open) <= peak and LEVELS.index(news.level) >= LEVELS.index(told.level):
            return decision._replace(news=None)
        return decision

    monkeypatch.setattr(notifications, "decide_news", decide_news)
    first_to_break("not told")
