"""A browser is sent on from a form to an address that shows the answer."""

import os
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from pools.access.models import Grant, KeptForm
from pools.web import kept_forms
from pools.web.pages.fleet.lookup import KeptList
from tests.support.database_faults import failing_database
from tests.support.people import grant, principal, signed_in

BROWSER = {"Accept": "text/html,*/*;q=0.8"}
LIST = "workers-1 workers-2"
GONE = "That list is no longer here"


@pytest.fixture
def local(shop, mirrored):
    return mirrored().load(shop.objects)


def paste(client, path="/lookup"):
    reply = client.post(path, {"text": LIST}, headers=BROWSER)
    assert reply.status_code == 303
    return reply.url


def ticked(page):
    return re.findall(r'"Select ([^"]*)" checked', page.text)


def test_a_list_has_an_address_which_keeps_the_selector_and_outlasts_a_flush(viewer, local):
    address = paste(viewer, "/lookup?selector=a%3Db")
    assert address.endswith("&selector=a%3Db")
    assert ticked(viewer.get(address)) == LIST.split()
    local.flush()
    assert f">{LIST}</textarea>" in viewer.get(address).text


def test_a_list_in_the_search_box_gets_one_too(viewer, local):
    page = viewer.get("/search", {"q": LIST}, headers=BROWSER, follow=True)
    assert (page.request["PATH_INFO"], ticked(page)) == ("/lookup", LIST.split())


def test_a_list_pasted_while_redis_is_down_is_kept(viewer, local, settings, tmp_path):
    working, settings.REDIS_URL = settings.REDIS_URL, f"unix://{tmp_path}/gone.sock"
    address = paste(viewer)
    during = viewer.get(address)
    assert f">{LIST}</textarea>" in during.text and "cannot be read just now" in during.text
    settings.REDIS_URL = working
    assert ticked(viewer.get(address)) == LIST.split()


def test_redis_keeps_it_when_the_database_cannot_and_with_neither_it_is_shown_at_once(
    transactional_db, viewer, local, settings, tmp_path
):
    with failing_database():
        assert ticked(viewer.get(paste(viewer))) == LIST.split()
        settings.REDIS_URL = f"unix://{tmp_path}/gone.sock"
        assert f">{LIST}</textarea>" in viewer.post("/lookup", {"text": LIST}, headers=BROWSER).text


def test_only_its_owner_opens_it_with_the_scope_that_they_had_until_it_expires(viewer, local):
    address = paste(viewer)

    def is_gone(client):
        page = client.get(address).text
        assert (GONE in page) != ("workers-1" in page)
        return GONE in page

    assert is_gone(signed_in("admin"))
    Grant.objects.filter(user=viewer.user).update(management="local", namespace="default")
    assert is_gone(viewer)
    grant(viewer.user, "operator")
    assert not is_gone(viewer)
    KeptForm.objects.update(kept_at=timezone.now() - kept_forms.KEPT_FOR - timedelta(seconds=1))
    assert is_gone(viewer)
    paste(viewer)
    assert KeptForm.objects.count() == 1


def test_one_kind_of_form_is_not_opened_as_another(viewer, local):
    page = viewer.get(paste(viewer).replace("/lookup", "/campaigns/new"))
    assert page.status_code == 404 and "That form is no longer here" in page.text


@pytest.mark.parametrize(("size", "left"), [(10, 3), (1500, 2)])
def test_a_persons_oldest_forms_make_room(db, monkeypatch, size, left):
    monkeypatch.setattr(kept_forms, "MOST_FORMS", 3)
    monkeypatch.setattr(kept_forms, "MOST_BYTES", 4500)
    ana, ben = principal("viewer"), principal("viewer")
    bens = kept_forms.keep(ben, KeptList("a"))
    keys = [kept_forms.keep(ana, KeptList(os.urandom(size).hex())) for _ in range(5)]
    assert [key for key in keys if kept_forms.recall(ana, key, KeptList)] == keys[-left:]
    assert kept_forms.recall(ben, bens, KeptList) == KeptList("a")


def test_a_tick_does_not_pass_to_a_machine_that_has_taken_the_name(viewer, shop, local):
    address = paste(viewer)
    machine = shop.find("Machine", "workers-1")
    local.remove(machine)
    machine["metadata"]["uid"] = "a-successor"
    local.put(machine)
    page = viewer.get(address)
    assert ticked(page) == ["workers-2"]
    assert "This was not the match when the list was looked up" in page.text
