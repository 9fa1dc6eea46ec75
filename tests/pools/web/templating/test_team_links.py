import html
import re
from datetime import UTC, datetime

import pytest
import yaml

from pools.web.link_templates import load_links
from tests.support.objects import Fleet, ago
from tests.support.problems import kubelet_says
from topology.documents import DocumentError

CONSOLE = {"title": "Console", "for": "machine", "url": "https://{region}.cloud.example/#id={instance_id}"}
LINKS = [
    CONSOLE,
    {"title": "Logs", "for": "pool", "url": 'https://logs.example/?q={"pool":"{pool}"}&team={label:team}'},
    {"title": "Not ours", "for": "pool", "url": "https://other.example/", "selector": "team=ml"},
    {"title": "No such label", "for": "pool", "url": "https://other.example/{label:tier}"},
    {"title": "Elsewhere", "for": "machine", "url": "https://other.example/", "providers": "another"},
    {"title": "<b>Costs</b>", "for": "cluster", "url": "https://costs.example/{management}/{cluster}"},
    {"title": "Runbook", "for": "finding", "url": "https://wiki.example/{code}", "codes": ["node-not-ready"]},
    {"title": "Other runbook", "for": "finding", "url": "https://other.example/", "codes": ["too-few"]},
]


def links_file(folder, *links):
    (folder / "links.yaml").write_text(yaml.safe_dump({"links": list(links)}))
    return folder / "links.yaml"


def links_on(page):
    found = re.findall(r'<a href="([^"]*)" target="_blank"[^>]*>\s*([^<]*) <span', page.text)
    return {html.unescape(title): html.unescape(url) for url, title in found}


def test_links_appear_where_they_apply_and_the_instance_id_can_be_copied(
    viewer, mirrored, settings, tmp_path
):
    settings.LINKS = links_file(tmp_path, *LINKS)
    fleet = Fleet()
    machine = fleet.machines(fleet.deployment("web"))[0]
    machine["spec"]["providerID"] = "aws:///eu-west-1a/i-0abc"
    fleet.find("Cluster", "shop")["metadata"]["labels"] = {"team": "web"}
    kubelet_says(machine, datetime.fromisoformat(ago(hours=1)))
    mirrored().load(fleet.objects, now=datetime.now(UTC))
    runbook = {"Runbook": "https://wiki.example/node-not-ready"}

    page = viewer.get(f"/machines/local/default/{machine['metadata']['name']}")
    assert links_on(page) == {"Console": "https://eu-west-1.cloud.example/#id=i-0abc", **runbook}
    assert 'data-copy="i-0abc"' in page.text
    pool = viewer.get("/pools/local/default/machinedeployment/web")
    assert links_on(pool) == {"Logs": 'https://logs.example/?q={"pool":"web"}&team=web', **runbook}
    cluster = viewer.get("/clusters/local/default/shop")
    assert links_on(cluster) == {"<b>Costs</b>": "https://costs.example/local/shop"}


@pytest.mark.parametrize(
    ("region", "instance", "url"),
    [
        (
            "eu",
            'a&b=/"<{region}> é',
            "https://eu.cloud.example/#id=a%26b%3D%2F%22%3C%7Bregion%7D%3E%20%C3%A9",
        ),
        ("other.example/", "a", None),
        ("eu", "..", None),
        ("", "a", None),
    ],
)
def test_a_value_stays_a_value(tmp_path, region, instance, url):
    (template,) = load_links(links_file(tmp_path, CONSOLE))

    assert template.fill({"region": region, "instance_id": instance}, {}) == url


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"url": "javascript:alert(1)"}, "must start with https://"),
        ({"url": "{provider_id}"}, "must start with https://"),
        ({"url": "https://a.example/{instance}"}, "a machine has no {instance}. It has management,"),
        ({"url": "https://a.example/{{ node }}"}, "single braces"),
        ({"for": "cluster"}, "a cluster has no {instance_id}"),
        ({"for": "node"}, "`for` with one of cluster, pool, machine, finding"),
        ({"name": "Console"}, "unknown field `name`"),
        ({"codes": ["too-few"]}, "`codes` does not apply to a machine"),
        ({"selector": "team:ml"}, "write name=value"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, change, cause):
    with pytest.raises(DocumentError, match="link 2: ") as error:
        load_links(links_file(tmp_path, CONSOLE, CONSOLE | change))

    assert cause in str(error.value)
