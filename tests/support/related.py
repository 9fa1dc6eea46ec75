"""Raw Warning Events, address claims and bootstrap configs for the objects of a `Fleet`."""

import uuid

from tests.support.objects import CORE, ago, own, put, ref_to, set_condition


def warning_event(subject, message, when=None, type="Warning"):
    meta = subject["metadata"]
    about = {"apiVersion": subject["apiVersion"], "kind": subject["kind"]}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"event-{uuid.uuid4()}", "namespace": meta["namespace"]},
        "involvedObject": about | {key: meta[key] for key in ("name", "namespace", "uid")},
        "type": type,
        "reason": "ReconcileError",
        "message": message,
        "lastTimestamp": when or ago(minutes=1),
    }


def address_claim(fleet, owner, reason=None):
    pool = {"apiGroup": f"ipam.{CORE}", "kind": "InClusterIPPool", "name": "hall-2"}
    claim = fleet.add(f"ipam.{CORE}", "IPAddressClaim", f"{owner['metadata']['name']}-0", {"poolRef": pool})
    fleet.objects.remove(claim)
    own(owner, claim)
    if reason:
        set_condition(claim, "Ready", "False", reason)
    return claim


def bootstrap_config(fleet, owner):
    """Of a Machine or a MachinePool."""
    join = {"discovery": {"bootstrapToken": {"token": "abcdef.0123456789abcdef"}}}
    spec = {"preKubeadmCommands": ["login planted-secret"], "joinConfiguration": join}
    config = fleet.add(f"bootstrap.{CORE}", "KubeadmConfig", owner["metadata"]["name"], spec)
    fleet.objects.remove(config)
    own(owner, config)
    set_condition(config, "Ready", "True")
    place = "spec" if owner["kind"] == "Machine" else "spec.template.spec"
    put(owner, f"{place}.bootstrap.configRef", ref_to(config))
    return config
