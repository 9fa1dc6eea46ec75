"""Fixed seeds, and proof that the checks notice two ways to lose a page. `make soak` plays thousands."""

from collections import defaultdict

import pytest

from pools.fleet import problems
from pools.history.problems import notifications
from pools.status.health.findings import LEVELS
from tests.simulation.story import DAYS, ONE_SPELL, play

pytestmark = [pytest.mark.slow, pytest.mark.django_db]

# Those that notice the two faults below come first, since those tests stop at one that does.
SEEDS = (6, 1, 0, 2, 1486, 1752, 2019, 2027)


def test_every_promise_holds_for_days():
    outcome = play(0, DAYS)
    assert not outcome.failures, outcome.report()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_promise_holds_through_a_bad_spell(seed):
    outcome = play(seed, ONE_SPELL)
    assert not outcome.failures, outcome.report()


def first_to_break(check):
    """Among the seeds that pass above."""
    outcomes = (play(seed, ONE_SPELL) for seed in SEEDS)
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
    counts = defaultdict(list)

    def decide_news(told, *arguments, original=notifications.decide_news):
        decision, now = original(told, *arguments), arguments[-1]
        news = decision.news
        if not news or news.kind not in ("opened", "worsened"):
            return decision
        sent = counts[news.faults[0].problem_id]
        peak = max((count for at, count in sent if at < now), default=0)
        sent.append((now, len(news.still_open)))
        if told and len(news.still_open) <= peak and LEVELS.index(news.level) >= LEVELS.index(told.level):
            return decision._replace(news=None)
        return decision

    monkeypatch.setattr(notifications, "decide_news", decide_news)
    first_to_break("not told")
