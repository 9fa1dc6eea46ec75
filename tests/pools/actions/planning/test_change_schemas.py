"""Where each kind keeps its image and size, on its provider's own CRD. No controller runs."""

import pytest
import yaml

from tests.support.cluster import client_from
from tests.support.objects import INFRA, Fleet, put
from tests.support.planning import make_write, next_write_on, plan_on
from tests.support.schemas import is_in_schema
from topology.providers.machines import TEMPLATE_EDITING
from topology.records import read

AZURE = {"vmSize": "D4", "osDisk": {"osType": "Linux"}}
GALLERY = {"computeGallery": {"gallery": "nodes", "name": "ubuntu", "version": "1.0.0"}}
DISKS = [
    {"name": "cloud-init", "emptyDisk": {"capacity": "1Gi"}},
    {"name": "root", "containerDisk": {"image": "a"}},
]
KUBEVIRT = {
    "instancetype": {"name": "u1.large"},
    "template": {"spec": {"domain": {"devices": {}}, "volumes": DISKS}},
}
AMI = {"image": "ami-0123456789abcdef0", "instance_type": "m6i.large"}
TEMPLATES = [
    ("AWS", {"instanceType": "m5.large", "sshKeyName": "ops"}, AMI),
    ("AWS", {"instanceType": "m5.large", "imageLookupBaseOS": "ubuntu-22.04"}, {"image": "ubuntu-24.04"}),
    ("Azure", AZURE | {"image": GALLERY}, {"image": "2.0.0", "instance_type": "D8"}),
    ("Azure", AZURE, {"image": "/subscriptions/s/images/new"}),
    ("GCP", {"instanceType": "n2", "image": "projects/p/images/a"}, {"image": "projects/p/images/b"}),
    ("GCP", {"instanceType": "n2"}, {"image": "projects/p/images/family/b", "instance_type": "n4"}),
    ("Docker", {"preLoadImages": ["a"]}, {"image": "kindest/node:new"}),
    ("Dev", {"backend": {"docker": {"customImage": "a"}}}, {"image": "kindest/node:new"}),
    ("HCloud", {"type": "cpx31", "imageName": "a"}, {"image": "b", "instance_type": "cpx41"}),
    (
        "OpenStack",
        {
            "flavor": {"filter": {"name": "m1"}},
            "image": {"filter": {"name": "Ubuntu 22.04", "tags": ["k8s"]}},
        },
        {"image": "Ubuntu 24.04 (k8s)", "instance_type": "m2"},
    ),
    ("OpenStack", {"flavor": {"id": "1"}, "image": {"filter": {"tags": ["a"]}}}, {"image": "b"}),
    ("VSphere", {"template": "a", "network": {"devices": [{"networkName": "n"}]}}, {"image": "/dc/vm/b"}),
    (
        "Proxmox",
        {
            "sourceNode": "pve",
            "templateID": 100,
            "network": {"networkDevices": [{"name": "net0", "bridge": "br"}]},
        },
        {"image": "9001"},
    ),
    (
        "Kubevirt",
        {"virtualMachineTemplate": {"spec": KUBEVIRT}},
        {"image": "b", "instance_type": "u1.xlarge"},
    ),
]
GROUP = {"minSize": 1, "maxSize": 5, "awsLaunchTemplate": {"instanceType": "m5.large"}}
POOLS = [
    ("AWS", GROUP, AMI),
    ("AWS", GROUP | {"mixedInstancesPolicy": {"overrides": [{"instanceType": "a"}]}}, {"instance_type": "b"}),
    ("AWSManaged", {"instanceType": "m5.large"}, {"image": "1.33.4-20260501"}),
    ("AWSManaged", {"awsLaunchTemplate": {"instanceType": "m5.large"}}, AMI),
    (
        "Azure",
        {"location": "we", "template": AZURE | {"image": GALLERY}},
        {"image": "2.0.0", "instance_type": "D8"},
    ),
    ("GCP", {"instanceType": "n2"}, {"image": "projects/p/images/b", "instance_type": "n4"}),
    ("GCPManaged", {"machineType": "e2"}, {"image": "UBUNTU_CONTAINERD"}),
    ("Docker", {}, {"image": "kindest/node:new"}),
    ("Dev", {"backend": {"docker": {"customImage": "a"}}}, {"image": "kindest/node:new"}),
]


@pytest.fixture(scope="module")
def definitions(testdata):
    files = ("aws", "azure", "gcp", "machines", "cluster-api-v1.14")
    texts = ((testdata / f"crds/{file}.yaml").read_text() for file in files)
    crds = (crd for text in texts for crd in yaml.load_all(text, yaml.CSafeLoader) if crd)
    return {crd["spec"]["names"]["kind"]: crd for crd in crds}


def test_every_path_that_a_change_writes_is_in_its_templates_schema(definitions):
    # OpenStack had this before v1beta2.
    earlier = {("OpenStackMachineTemplate", "spec.flavorID")}
    missing = {
        (kind, path)
        for kind, paths in TEMPLATE_EDITING.items()
        for path in paths
        if not is_in_schema(
            definitions[kind]["spec"]["versions"][0]["schema"]["openAPIV3Schema"], f"spec.template.{path}"
        )
    }
    assert missing == earlier
    assert {f"{each[0]}MachineTemplate" for each in TEMPLATES} == TEMPLATE_EDITING.keys() - {
        "Metal3MachineTemplate"
    }


@pytest.fixture(scope="module")
def client(shared_cluster, testdata, definitions):
    server = shared_cluster("v1beta2", testdata / "crds")
    kinds = [f"{name}MachineTemplate" for name, _, _ in TEMPLATES] + [
        f"{name}MachinePool" for name, _, _ in POOLS
    ]
    installed = client_from(server.kubeconfig).kinds(INFRA)
    server.install(*(definitions[kind] for kind in set(kinds) - installed))
    return client_from(server.kubeconfig)


@pytest.mark.server
@pytest.mark.parametrize("any_api_server", ["upstream-v1beta2"], indirect=True)
@pytest.mark.parametrize(
    ("kind", "spec", "params"),
    [(f"{name}MachineTemplate", *rest) for name, *rest in TEMPLATES]
    + [(f"{name}MachinePool", *rest) for name, *rest in POOLS],
)
def test_the_server_accepts_the_change_and_the_pool_then_shows_it(
    any_api_server, namespace, client, definitions, kind, spec, params
):
    server, fleet, is_template = any_api_server, Fleet(namespace=namespace), kind.endswith("Template")
    if is_template:
        pool = fleet.deployment(replicas=0, machine_kind=kind.removesuffix("Template"))
        put(pool, "spec.selector.matchLabels", pool["metadata"]["labels"])
        put(pool, "spec.template.spec.bootstrap.dataSecretName", "join")
    else:
        pool = fleet.machine_pool(kind=kind, replicas=0)
    infra = fleet.infra(pool)
    fleet.objects.remove(infra)
    server.load(fleet.objects)
    version = definitions[kind]["spec"]["versions"][0]["name"]
    original = server.create(
        {
            "apiVersion": f"{INFRA}/{version}",
            "kind": kind,
            "metadata": {key: infra["metadata"][key] for key in ("name", "namespace", "labels")},
            "spec": {"template": {"spec": spec}} if is_template else spec,
        }
    )

    plan = plan_on(client, "change", pool, **params)
    assert plan.allowed, plan.guards
    for index in range(len(plan.writes)):
        make_write(client, next_write_on(client, plan, index))

    stored = server.get(pool["kind"], namespace, pool["metadata"]["name"])
    changed = server.get(kind, namespace, stored["spec"]["template"]["spec"]["infrastructureRef"]["name"])
    assert {fact: getattr(read(changed).hardware, fact) for fact in params} == params
    assert len(differences(original["spec"], changed["spec"])) == len(params)
    if is_template:
        assert server.get(kind, namespace, "web") == original


def differences(before, after):
    if isinstance(before, dict) and isinstance(after, dict):
        return [each for key in before | after for each in differences(before.get(key), after.get(key))]
    return [] if before == after else [after]
