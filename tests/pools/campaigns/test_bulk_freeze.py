"""Freezing and unfreezing several clusters at once."""

import re

import pytest

from pools.actions.models import Action
from pools.web.pages.fleet import freezes as freezes_page
from tests.support.database_faults import failing_database
from tests.support.pages import text_of
from tests.support.people import signed_in
from topology.records import keys


def test_the_reply_gives_each_cluster_its_own_outcome(estate):
    estate.make(a={"team": "x"}, b={"team": "x"})
    operator, targets = signed_in("operator"), [f"local/{estate.namespace}/cluster/{name}" for name in "ab"]
    with failing_database(lambda _: estate.proxy.landed):
        reply = operator.post("/freezes?selector=team%3Dx", {"target": targets, "reason": "A sale"})
    frozen = [
        "A sale" in str(estate.server.get("Cluster", estate.namespace, name)["metadata"]) for name in "ab"
    ]
    assert (reply.status_code, frozen) == (200, [True, False])
    assert text_of(reply).count("Not changed") == 1


URL = "/freezes?selector=team%3Dx"


class Freezes:
    """Three clusters of one team, as two operators see them."""

    def __init__(self, estate):
        estate.make(a={"team": "x"}, b={"team": "x"}, c={"team": "x"})
        self.estate, self.ana, self.ben = estate, signed_in("operator"), signed_in("admin")

    def post(self, client, names, reason="It is over", **more):
        targets = [f"local/{self.estate.namespace}/cluster/{name}" for name in names]
        return client.post(URL, {"target": targets, "reason": reason, **more})

    def annotate(self, name, value):
        patch = {"metadata": {"annotations": {keys.FREEZE: value}}}
        self.estate.server.patch("Cluster", self.estate.namespace, name, patch)

    def confirm(self, preview, client=None):
        plans = re.findall(r'name="plan" value="([^"]+)"', preview.text)
        return (client or self.ana).post(URL, {"plan": plans, "reason": "It is over"})

    @property
    def reasons(self):
        found = (self.estate.server.get("Cluster", self.estate.namespace, name) for name in "abc")
        return [each["metadata"].get("annotations", {}).get(keys.FREEZE) for each in found]


@pytest.fixture
def freezes(estate):
    return Freezes(estate)


def test_unfreezing_shows_each_reason_and_author_and_lifts_only_those(freezes):
    freezes.post(freezes.ben, "ab", "A sale")
    freezes.annotate("b", "An audit")
    freezes.annotate("c", "An incident")

    preview = freezes.post(freezes.ana, "ab", lift="")

    rows = preview.context["preview"]
    assert [row.frozen_by and row.frozen_by.author for row in rows] == [
        Action.objects.logged()[0].author,
        None,
    ]
    assert "“A sale”" in text_of(preview)
    assert "“An audit”" in text_of(preview)
    assert freezes.reasons == ["A sale", "An audit", "An incident"]
    assert freezes.confirm(preview, freezes.ben).status_code == 400
    for _click in range(2):
        assert "Not changed" not in text_of(freezes.confirm(preview))
    assert freezes.reasons == [None, None, "An incident"]


def test_a_freeze_that_changed_after_the_preview_is_not_lifted(freezes):
    freezes.post(freezes.ana, "abc", "A sale")
    preview = freezes.post(freezes.ana, "abc", lift="")
    freezes.annotate("a", "An incident")
    freezes.annotate("b", None)
    freezes.post(freezes.ben, "b", "A sale")

    assert "2 of 3 not changed" in text_of(freezes.confirm(preview))
    assert freezes.reasons == ["An incident", "A sale", None]


def test_freezing_overwrites_no_freeze(freezes):
    freezes.annotate("b", "An audit")
    assert "already frozen" in text_of(freezes.post(freezes.ana, "abc", "A sale"))
    assert freezes.reasons == ["A sale", "An audit", "A sale"]


@pytest.mark.parametrize("racing", [False, True])
def test_a_double_click_on_freeze_shows_the_first_clicks_result(freezes, monkeypatch, racing):
    def click(client=freezes.ana):
        return freezes.post(client, "ab", "A sale")

    def confirm_after_the_other_click(*arguments):
        patch.undo()
        click()
        freezes_page.confirm(*arguments)

    with monkeypatch.context() as patch:
        if racing:
            patch.setattr(freezes_page, "confirm", confirm_after_the_other_click)
        else:
            click()
        assert "Not changed" not in text_of(click())
    assert (freezes.reasons, Action.objects.all().carried_out().count()) == (["A sale", "A sale", None], 2)
    assert "already frozen" in text_of(click(freezes.ben))


def test_a_browser_goes_back_to_each_step_and_nothing_is_done_again(freezes):
    browser = signed_in("operator", headers={"Accept": "text/html"})
    refused = browser.get(freezes.post(browser, "", "A sale", until="2999-01-01").url)
    assert refused.status_code == 400
    assert all(each in refused.text for each in ("Tick from 1", 'value="A sale"', 'value="2999-01-01"'))
    frozen = freezes.post(browser, "ab", "A sale").url
    preview = freezes.post(browser, "ab", lift="").url
    assert "Lift 2 freezes?" in text_of(browser.get(preview))
    lifted = freezes.confirm(browser.get(preview), browser).url

    assert text_of(browser.get(lifted)).count("Lift the freeze of") == 2
    assert "confirmed already" in text_of(browser.get(preview))
    assert "Confirm unfreeze" not in text_of(browser.get(preview))
    assert text_of(browser.get(frozen)).count("Freeze Cluster") == 2
    assert freezes.reasons == [None, None, None]
    assert "no longer here" in freezes.ben.get(frozen).text
