"""Reads the AWS provider's recordings, and continues them by hand."""

import copy
import json
from datetime import datetime, timedelta

from pools.history.models import MachineLife
from pools.history.rollouts.models import Rollout
from tests.support.objects import put, set_condition
from tests.support.recordings import recorded_lines
from tests.support.replaying import replay
from tests.support.rolling import stamp


def lines_of(name, until=None):
    lines = recorded_lines(f"aws/{name}")
    ends = [number for number, line in enumerate(lines) if until and line.get("checkpoint") == until]
    return lines[: ends[0] + 1] if until else lines


def workers(statuses):
    return next((each for each in statuses.values() if each.records.pool.control is None), None)


def alarms(played):
    findings = [finding for each in played.statuses for finding in each.summary.findings]
    return {each.code for each in (*findings, *played.cluster_findings) if each.alarming}


def departures():
    return list(MachineLife.objects.exclude(gone_at=None).order_by("gone_at"))


def reasons():
    return [each.gone_because for each in departures()]


def rollouts():
    return list(Rollout.objects.order_by("started_at").values_list("change", "state"))


def latest(lines, kind, name=""):
    objects = (line["object"] for line in reversed(lines) if "object" in line)
    return copy.deepcopy(next(o for o in objects if o["kind"] == kind and name in o["metadata"]["name"]))


def then(lines, seconds, raw=None):
    """Adds an event, or only lets time pass. Returns its time."""
    at = datetime.fromisoformat(lines[-1]["at"]) + timedelta(seconds=seconds)
    lines.append(
        {"at": at.isoformat()} | ({"type": "MODIFIED", "object": raw} if raw else {"did": "Waited."})
    )
    return at


def edit(lines, seconds, kind, path, value):
    raw = latest(lines, kind)
    put(raw, path, value)
    return then(lines, seconds, raw)


def renew_token(lines, seconds):
    config = latest(lines, "KubeadmConfig")
    at = then(lines, seconds, config)
    for entry in config["metadata"]["managedFields"]:
        if "f:token" in str(entry):
            entry["time"] = stamp(at)


def refusal(lines, at):
    infra = latest(lines, "AWSMachinePool")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": infra["metadata"]["namespace"], "name": "refusal", "uid": "refusal"},
        "involvedObject": {
            "apiVersion": infra["apiVersion"],
            "kind": infra["kind"],
            "uid": infra["metadata"]["uid"],
        },
        "type": "Warning",
        "reason": "FailedUpdate",
        "message": "Failed to update ASG: ValidationError: The subnet ID 'subnet-0bad' does not exist",
        "firstTimestamp": stamp(at),
        "lastTimestamp": stamp(at),
    }


class Group:
    """A quiet recorded pool of three, and the events that the provider would write for what is done to it."""

    def __init__(self):
        self.lines = lines_of("pool-root-volume", until="listed")
        self.names = ["disk-xvqsn", "disk-l2f6r", "disk-dp6c5"]
        self._model = [latest(self.lines, kind, "disk-dp6c5") for kind in ("AWSMachine", "Machine")]
        self._version, self._made = 1, 0
        self.wait(600)

    @property
    def soon(self):
        return stamp(datetime.fromisoformat(self.lines[-1]["at"]) + timedelta(seconds=1))

    def wait(self, seconds):
        then(self.lines, seconds)
        return self

    def mark(self, checkpoint):
        self.lines.append({"at": self.lines[-1]["at"], "checkpoint": checkpoint})

    def _write(self, kind, path, value):
        raw = latest(self.lines, kind)
        put(raw, path, value)
        raw["metadata"]["managedFields"][-1]["time"] = self.soon
        then(self.lines, 1, raw)
        return self

    def set(self, path, value):
        return self._write("AWSMachinePool", f"spec.{path}", value)

    def scale(self, replicas):
        return self._write("MachinePool", "spec.replicas", replicas)

    def new_version(self):
        self._version += 1
        return self._write("AWSMachinePool", "status.launchTemplateVersion", str(self._version))

    def renew(self):
        renew_token(self.lines, 1)
        return self

    def edit_file(self, content):
        config = latest(self.lines, "KubeadmConfig")
        config["spec"]["files"][0]["content"] = content
        config["metadata"]["managedFields"][0]["time"] = self.soon
        then(self.lines, 1, config)
        return self

    def _list(self):
        ids = [latest(self.lines, "AWSMachine", name)["spec"]["providerID"] for name in self.names]
        self.set("providerIDList", ids)._write("MachinePool", "spec.providerIDList", ids)

    def add(self, instance_type="m6i.large", image=None, joins=True):
        self._made += 1
        name, text = f"disk-{self._made:05}", json.dumps(self._model)
        for raw in self._model:
            text = text.replace(raw["metadata"]["uid"], f"{raw['kind']}-{name}")
        text = text.replace("disk-dp6c5", name).replace(self._model[0]["spec"]["instanceID"], f"i-{name}")
        infra, machine = json.loads(text)
        infra["spec"] |= {"instanceType": instance_type} | ({"ami": {"id": image}} if image else {})
        if not joins:
            del machine["status"]["nodeRef"]
        for raw in (infra, machine):
            raw["metadata"]["creationTimestamp"] = self.soon
            for condition in raw["status"]["conditions"]:
                condition["lastTransitionTime"] = self.soon
        then(self.lines, 1, infra)
        then(self.lines, 0, machine)
        self.names.append(name)
        self._list()
        return name

    def end(self, name):
        """Its Node goes silent, and the provider then finds its instance terminated."""
        machine, infra = (latest(self.lines, kind, name) for kind in ("Machine", "AWSMachine"))
        for type in ("Ready", "NodeReady", "NodeHealthy"):
            set_condition(machine, type, "Unknown", "NodeReadyUnknown", since=self.soon)
        then(self.lines, 1, machine)
        infra["status"] |= {"instanceState": "terminated", "ready": False}
        set_condition(infra, "Ready", "False", "InstanceTerminated", since=self.soon)
        then(self.lines, 1, infra)
        return self

    def drop(self, name):
        machine = latest(self.lines, "Machine", name)
        machine["metadata"]["deletionTimestamp"] = self.soon
        then(self.lines, 1, machine)
        self.names.remove(name)
        self._list()
        for kind in ("AWSMachine", "Machine"):
            then(self.lines, 1, latest(self.lines, kind, name))
            self.lines[-1]["type"] = "DELETED"
        return self

    def swap(self, name, **successor):
        return self.end(name).wait(60).drop(name).add(**successor)

    def play(self, without=""):
        return replay([line for line in self.lines if line.get("object", {}).get("kind") != without])
