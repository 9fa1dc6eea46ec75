"""Freezing several clusters at once, while the database fails."""

from tests.support.database_faults import failing_database
from tests.support.pages import text_of
from tests.support.people import signed_in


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
