import pytest

from tests.support.objects import NOW, Fleet
from topology.records import read


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("spec", {"providerID": "aws:///eu-west-1a/changed"}),
        ("status", {"nodeRef": {"name": "changed"}}),
        ("status", {"addresses": [{"type": "Hostname", "address": "changed"}]}),
    ],
)
def test_a_machine_is_found_by_what_it_has_changed_to(reader, writing, part, change):
    fleet = Fleet()
    fleet.deployment("web", 3)
    writer, machine = writing(fleet), fleet.find("Machine", "web-a-1")
    machine[part] |= change
    writer.put(read(machine))
    writer.commit(NOW)
    assert [hit.name for hit in reader.search("changed", lambda *scope: True).hits] == ["web-a-1"]
