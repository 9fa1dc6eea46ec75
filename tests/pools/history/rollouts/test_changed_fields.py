import copy
import hashlib
from datetime import timedelta

import msgspec
import pytest
from django.conf import settings

from pools.history.rollouts.detector import RolloutDetector
from pools.history.rollouts.known import Known
from pools.history.rollouts.rollout_record import RolloutRecord
from pools.status.state.recipe import FieldChange
from tests.support.objects import NOW, Fleet, put, ref_to
from tests.support.status import observed
from topology.records.related_reading import read_bootstrap_config
from topology.records.settings import differ, read_settings, sealed, use_key

SPEC = "spec.template.spec"


def rolled(*, bootstrap_readable=True):
    """A deployment that has just been given new machine and bootstrap templates."""
    fleet, configs = Fleet(), []
    pool = fleet.deployment(machine_kind="AWSMachine")
    machine = fleet.infra(pool)
    put(machine, SPEC, {"instanceType": "m5.large", "ami": {"id": "ami-1"}, "sshKeyName": "same"})
    for name, password in (("one", "hunter2"), ("two", "hunter3")):
        spec = {"format": "cloud-config", "files": [{"path": "/etc/token", "content": password}]}
        raw = Fleet().add(
            "bootstrap.cluster.x-k8s.io", "KubeadmConfigTemplate", name, {"template": {"spec": spec}}
        )
        configs.append(raw)
    extra = [read_bootstrap_config(each) for each in configs if bootstrap_readable]
    for raw in (pool, fleet.find("MachineSet", "web-a")):
        put(raw, f"{SPEC}.bootstrap", {"configRef": ref_to(configs[0])})
    detector = RolloutDetector.meet("test", fleet.records(pool, *extra))
    observed(detector, fleet.records(pool, *extra), NOW)

    new = copy.deepcopy(machine)
    new["metadata"]["name"] = "web-2"
    new["spec"]["template"]["spec"] |= {
        "instanceType": "m6i.large",
        "ami": {"id": "ami-2"},
        "rootVolume": {"size": 80},
    }
    fleet.objects.append(new)
    put(pool, f"{SPEC}.infrastructureRef", ref_to(new))
    put(pool, f"{SPEC}.bootstrap", {"configRef": ref_to(configs[1])})
    records = fleet.records(pool, *extra)
    observed(detector, records, NOW + timedelta(minutes=1))
    return detector, records


def test_a_rollout_lists_every_changed_field_and_keeps_no_secret():
    detector, records = rolled()
    assert detector.record.diff.fields == (
        FieldChange("pool", "Bootstrap template", "one", "two"),
        FieldChange("pool", "Machine template", "web", "web-2"),
        FieldChange("machine", f"{SPEC}.ami.id", "ami-1", "ami-2"),
        FieldChange("machine", f"{SPEC}.instanceType", "m5.large", "m6i.large"),
        FieldChange("machine", f"{SPEC}.rootVolume.size", None, "80"),
        FieldChange("bootstrap", f"{SPEC}.files[/etc/token].content", redacted=True),
    )
    stored = msgspec.json.encode([detector.record, detector.known, list(records.records())]).decode()
    hashes = [hashlib.sha256(each).hexdigest()[:12] for each in (b"hunter2", b'"hunter2"')]
    assert [each for each in ("hunter", *hashes) if each in stored] == []


def test_templates_that_cannot_be_read_are_not_called_the_same():
    assert rolled(bootstrap_readable=False)[0].record.diff.unread == ("bootstrap",)


@pytest.mark.parametrize(
    ("type", "new"), [(RolloutRecord, {"before", "diff"}), (Known, {"recipes", "unrolled"})]
)
def test_what_was_stored_without_fields_still_opens(type, new):
    detector, _ = rolled()
    stored = msgspec.to_builtins(detector.record if type is RolloutRecord else detector.known)
    opened = msgspec.convert({key: stored[key] for key in stored.keys() - new}, type)
    assert [getattr(opened, name) for name in new] == [None, None]


def test_a_digest_depends_on_the_key_and_a_new_key_is_no_edit():
    before = sealed("hunter2")
    try:
        use_key("another")
        after = sealed("hunter2")
    finally:
        use_key(settings.SECRET_KEY)
    assert before.split()[-1] != after.split()[-1]
    assert not differ(before, after)
    assert differ(before, sealed("hunter3"))


def test_a_large_template_is_bounded_and_its_last_field_still_counts():
    one, other = (read_settings({f"a{n:03}": n for n in range(900)} | {"z": z}, "spec") for z in (1, 2))
    assert len(one) == 301
    assert one != other


def test_a_field_that_an_earlier_release_hid_has_not_changed_by_being_shown():
    assert not differ(sealed("ubuntu-22.04"), "ubuntu-22.04")
    assert differ(sealed("ubuntu-22.04"), "ubuntu-24.04") and differ(sealed("ubuntu-22.04"), None)
