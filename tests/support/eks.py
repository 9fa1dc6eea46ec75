"""A cluster whose provider acts only on minor versions."""

from tests.support.objects import VERSION, Fleet, put, ref_to
from tests.support.planning import add_topology
from topology.records import keys


def eks(version=VERSION, **group_spec):
    """The control plane `eks`, which echoes its patch, and the node group `group`. Returns the first too."""
    fleet = Fleet()
    plane = fleet.add("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "eks")
    plane["status"] |= {"ready": True, "initialized": True, "externalManagedControlPlane": True}
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(plane)
    arrive_at(plane, version)
    group = fleet.machine_pool("group", "AWSManagedMachinePool", spec=group_spec)
    put(group, "spec.template.spec.version", version)
    return fleet, plane


def arrive_at(plane, version):
    plane["spec"]["version"], plane["status"]["version"] = version, version.removeprefix("v")


def report_kubelets(pool, version):
    put(
        pool, "status.versions", [{"version": f"{version}-eks-113cf36", "replicas": pool["spec"]["replicas"]}]
    )


def in_topology(fleet, plane, *pools):
    plane["metadata"]["labels"][keys.TOPOLOGY_OWNED_LABEL] = ""
    fleet.cluster["spec"]["topology"] = {
        "classRef": {"name": "standard"},
        "version": plane["spec"]["version"],
    }
    for pool in pools:
        add_topology(fleet, pool)
