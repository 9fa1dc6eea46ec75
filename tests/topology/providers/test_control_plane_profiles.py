import re
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import msgspec
import pytest
import yaml

from tests.support.control_planes import cluster_with
from tests.support.objects import INFRA, put, set_condition
from tests.support.schemas import is_in_schema
from topology.providers import BUILT_IN, ProfileError, load_profiles
from topology.providers.control_plane import ConditionNames, ControlPlaneFields, ControlPlaneProfile
from topology.providers.machines import MACHINE_FIELDS
from topology.providers.table import control_plane_table
from topology.records import fields, read
from topology.records.versions import same_release

MANUAL = (Path(__file__).parents[3] / "docs/control-planes.md").read_text()
NO_SCHEMA = {"RKEControlPlane", "ROSAControlPlane"}


@pytest.fixture(scope="module")
def schemas(testdata):
    files = ("cluster-api-v1.14", "control-planes", "talos", "aws", "azure", "gcp", "machines")
    return {
        crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for file in files
        for crd in yaml.load_all((testdata / f"crds/{file}.yaml").read_text(), yaml.CSafeLoader)
        if crd
    }


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "profiles.yaml").write_text(text)
        return load_profiles(tmp_path / "profiles.yaml")

    return load


def test_every_path_is_in_the_providers_own_schema(schemas):
    for profile in BUILT_IN.control_planes.values():
        if profile.kind in NO_SCHEMA:
            continue
        schema, declared = schemas[profile.kind], msgspec.structs.asdict(profile.fields)
        templates = declared.pop("template")
        paths = [getattr(entry, "path", entry) for field in declared.values() for entry in field]
        assert [path for path in paths if not is_in_schema(schema, path)] == [], profile.kind
        has_template = any(is_in_schema(schema, f"{path}.name") for path in templates)
        assert has_template is (profile.replicas == "machines"), profile.kind
        has_replicas = is_in_schema(schema, "spec.replicas")
        assert has_replicas is (profile.replicas in ("machines", "pods")), profile.kind


def nested(path, value):
    for step in reversed(path.split(".")):
        value = {step.removesuffix("[]"): [value] if step.endswith("[]") else value}
    return value


PINNED = [
    ("Proxmox", "spec.templateID", 100),
    ("Proxmox", "spec.templateSelector.matchTags[]", "v1.33.4"),
    ("OpenStack", "spec.image.imageRef.name", "ubuntu"),
    ("OpenStack", "spec.image.filter.tags[]", "ubuntu"),
    ("HCloud", "spec.imageURL", "oci://example.com/ubuntu"),
    ("VSphere", "spec.template", "ubuntu"),
    ("Metal3", "spec.image.url", "https://example.com/ubuntu"),
    *(("Kubevirt", path, "ubuntu") for path in MACHINE_FIELDS.pinned_image if "virtualMachine" in path),
]


@pytest.mark.parametrize(("provider", "path", "value"), PINNED)
def test_a_pinned_image_is_found_where_the_provider_keeps_it(schemas, provider, path, value):
    kind = f"{provider}MachineTemplate"
    assert is_in_schema(schemas[kind], f"spec.template.{path}")
    raw = {"apiVersion": f"{INFRA}/v1beta1", "kind": kind, "metadata": {"name": "web"}}
    hardware = read(raw | nested(f"spec.template.{path}", value)).hardware
    assert (hardware.pinned_field, hardware.image) == (f"spec.template.{path}", str(value))


def test_the_manuals_table_is_the_one_that_the_profiles_generate():
    assert control_plane_table(BUILT_IN) in MANUAL


def test_the_manual_explains_every_key_and_value():
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)$", MANUAL, re.M))
    for struct in (ControlPlaneProfile, ControlPlaneFields, ConditionNames):
        for key, type in get_type_hints(struct).items():
            values = get_args(type) if get_origin(type) is Literal else ()
            assert key in rows
            assert [value for value in values if f"`{value}`" not in rows[key]] == []


def test_the_manuals_example_teaches_the_dashboard_a_kind(load):
    profiles = load(re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1])
    fleet, plane = cluster_with("ExampleControlPlane", like="TalosControlPlane")
    put(plane, "spec.machines.templateRef", plane["spec"].pop("infrastructureTemplate"))
    put(plane, "spec.datastore.url", "https://datastore")
    set_condition(plane, "DatastoreHealthy", "False")
    machine = fleet.find("Machine", "control-0")
    set_condition(machine, "DatastoreMemberHealthy", "False")

    pool = read(plane, profiles=profiles)
    assert (pool.control.title, pool.hosted, pool.external_etcd) == ("Example", False, True)
    assert (pool.control.etcd.status, pool.template.infra.name) == ("False", "old")
    assert fields.template_name(pool, plane) == ("spec", "machines", "templateRef", "name")
    assert read(machine, profiles=profiles).etcd_healthy is False
    assert (read(plane).control.known, read(machine).etcd_healthy) == (False, None)
    assert profiles == BUILT_IN


def test_a_users_profile_replaces_a_built_in_one(load):
    profiles = load("{kind: TalosControlPlane, title: Ours, replicas: machines, remediates: true}")
    control = read(cluster_with("TalosControlPlane")[1], profiles=profiles).control
    assert (control.title, control.remediates) == ("Ours", True)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("", "missing required field `replicas`"),
        ("replicas: 3", "`replicas` must be one of machines, pods, hosted, deployments"),
        ("replicas: machines, suffix_required: true", "`suffix_required` needs `version_suffix`"),
        ("replicas: machines, version_suffix: k3s", "such as +k3s1"),
        ("replicas: pods, remediates: true", "need `replicas: machines`"),
        ("replicas: machines, fields: {version: 'spec.versions[]'}", "cannot have []"),
        ("replicas: machines, fields: {template: machines}", "a path such as"),
        ("replicas: machines, conditions: {ectd: Healthy}", "unknown field `ectd`"),
    ],
)
def test_a_mistake_is_named(load, keys, complaint):
    with pytest.raises(ProfileError, match=re.escape(complaint)):
        load(f"{{kind: ExampleControlPlane, title: Example, {keys}}}")


def test_openshift_versions_are_told_from_those_of_kubernetes():
    fleet, plane = cluster_with("ROSAControlPlane")
    pools = plane, fleet.machine_pool(kind="ROSAMachinePool"), fleet.deployment()
    assert [fleet.records(pool).version_scheme for pool in pools] == ["openshift", "openshift", "kubernetes"]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("v1.33.4+k3s1", "v1.33.4+k3s2", False),
        ("v1.33.4-k0s.0", "v1.33.4+k0s.1", False),
        ("v1.33.4-k0s.0", "v1.33.4+k0s.0", True),
        ("v1.33.4+k0s", "v1.33.4+k0s.1", True),
        ("v1.33.4", "v1.33.4+rke2r1", True),
        ("v1.33.4-eks-113cf36", "v1.33", True),
        ("v1.33.4+k3s1", "v1.33.5+k3s1", False),
    ],
)
def test_builds_differ_only_where_both_are_numbered(first, second, same):
    assert same_release(first, second) is same
