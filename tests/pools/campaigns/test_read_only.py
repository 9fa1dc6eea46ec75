"""On a read-only dashboard, a campaign runs only if it is made of commits."""

from tests.support.campaigning import FLUX, NEW, WORKERS, checked, confirm, only_workers, preview, states


def in_git(estate, *names, labels=FLUX):
    for name in names:
        estate.change("MachineDeployment", f"{name}-web", {"metadata": {"labels": labels}})


def test_a_campaign_with_a_direct_step_is_refused_by_name(estate, settings):
    only_workers(estate.make(a={}, b={}), "a", "b")
    in_git(estate, "a")
    earlier = checked(estate.operator, preview(estate.operator, waves=WORKERS))
    settings.READ_ONLY = True
    plan = preview(estate.operator, waves=WORKERS)
    assert (plan["allowed"], plan["guards"][0]["code"]) == (False, "read-only")
    for each in (earlier, plan):
        reply = confirm(estate.operator, each)
        assert (reply.status_code, reply.json()["error"]["code"]) == (403, "read_only")
        assert "step 2 (b-web in b)" in reply.text and "a-web" not in reply.text


def test_a_step_that_the_checks_find_outside_git_blocks_it(estate, settings):
    only_workers(estate.make(a={}), "a")
    in_git(estate, "a")
    settings.READ_ONLY = True
    plan = preview(estate.operator, waves=WORKERS)
    in_git(estate, "a", labels=dict.fromkeys(FLUX))
    assert (plan["allowed"], checked(estate.operator, plan)["allowed"]) == (True, False)


def test_a_dashboard_that_becomes_read_only_goes_on_once_the_direct_steps_are_skipped(estate, settings):
    only_workers(estate.make(a={}, b={}), "a", "b")
    in_git(estate, "b")
    estate.start(waves=WORKERS)
    settings.READ_ONLY = True
    assert estate.work()["code"] == "sponsor"
    assert "step 1 (a-web in a)" in estate.control("resume").text
    assert [estate.control(verb, step=1).status_code for verb in ("skip", "resume")] == [200, 200]
    assert states(estate.play()) == ["skipped", "awaiting_commit"]
    estate.change("MachineDeployment", "b-web", {"spec": {"template": {"spec": {"version": NEW}}}})
    assert (states(estate.play()), estate.proxy.attempts) == (["skipped", "succeeded"], 0)
