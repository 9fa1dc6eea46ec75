import pytest

from tests.support.objects import Fleet
from tests.support.pages import links_of, text_of


@pytest.mark.parametrize(
    ("text", "opens"),
    [
        (' "Workers-2" ', "/machines/local/default/workers-2"),
        ("cloud:///web-a-1", "/machines/local/default/web-a-1"),
        ("workers", "/pools/local/default/machinepool/workers"),
        ("shop", "/clusters/local/default/shop"),
        ("i-eks-1", "/pools/local/default/machinepool/eks?q=i-eks-1#machines"),
    ],
)
def test_one_exact_match_opens_directly(viewer, local, text, opens):
    assert viewer.get("/search", {"q": text}).url == opens


def test_an_instance_of_a_pool_without_machines_comes_with_its_commands(viewer, local):
    assert "--instance-id i-eks-1" in text_of(viewer.get("/search?q=i-eks-1", follow=True))


def test_part_of_a_name_lists_the_matches(viewer, local):
    links = links_of(viewer.get("/search?q=b-a-"))
    assert [link for link in links if link.startswith("/machines")] == [
        f"/machines/local/default/web-a-{n}" for n in range(3)
    ]


def test_namesakes_make_the_reader_choose(viewer, shop, mirrored):
    other = Fleet("lab", "research")
    other.machine_pool("workers")
    mirrored().load(shop.objects + other.objects)
    assert "2 things match exactly" in text_of(viewer.get("/search?q=workers-1"))


def test_a_match_is_not_taken_for_the_only_one_while_a_management_cluster_is_silent(viewer, local, mirrored):
    mirrored("second").fail()
    assert "second has given no data" in text_of(viewer.get("/search?q=workers-1"))


def test_an_overlong_search_is_refused(viewer, local):
    assert viewer.get("/search", {"q": "x" * 600}).status_code == 400
