"""Replays watch streams recorded from Cluster API's own controllers. They are found through CAPI_TESTDATA."""

import gzip
import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
import pytest

from topology.graph.index import Index
from topology.records import CORE_KINDS, guess_role, read
from topology.records.related_reading import read_bootstrap_config, read_warning

FOLDER = Path(os.environ["CAPI_TESTDATA"], "recordings") if os.environ.get("CAPI_TESTDATA") else None
RECORDINGS = (
    sorted(f"{p.parent.name}/{p.name.split('.')[0]}" for p in FOLDER.glob("*/*.gz")) if FOLDER else []
)
# These ran under the real AWS provider, against a mock of AWS.
AWS_FOLDER = FOLDER and FOLDER.with_name("aws-recordings")
AWS_RECORDINGS = sorted(f"aws/{p.name.split('.')[0]}" for p in AWS_FOLDER.glob("*.gz")) if FOLDER else []
PLANTED_SECRETS = ("abcdef.0123456789abcdef", "planted-secret")


def recorded_lines(name):
    """The lines of a recording such as "v1.14/paused" or "aws/pool-scale". Skips if there is none."""
    if FOLDER is None:
        pytest.skip("CAPI_TESTDATA is not set")
    path = AWS_FOLDER / name.removeprefix("aws/") if name.startswith("aws/") else FOLDER / name
    with gzip.open(f"{path}.jsonl.gz") as file:
        return [msgspec.json.decode(line) for line in file]


def is_mirrored(raw):
    return (raw["apiVersion"].partition("/")[0], raw["kind"]) in CORE_KINDS or guess_role(raw["kind"])


def record_of(raw):
    """As the mirror would keep it, or None."""
    if raw["kind"] == "Event":
        return read_warning(raw)
    if raw["kind"] == "KubeadmConfig":
        config = read_bootstrap_config(raw)
        return config if config.owner("MachinePool") else None
    return read(raw) if is_mirrored(raw) else None


@dataclass
class Moment:
    now: datetime
    line: dict
    index: Index  # the same object at every moment: join what you need before moving on
    objects: dict  # raw, by Ref

    @property
    def checkpoint(self):
        return self.line.get("checkpoint")

    def pools(self):
        return {key.name: self.index.pool(key) for key in self.index.pool_keys()}


def replay(name):
    """A moment after each line, from the end of the first list on."""
    index, objects, listed = Index(), {}, False
    for line in recorded_lines(name):
        if "object" in line and is_mirrored(line["object"]):
            record = read(line["object"])
            if line["type"] == "DELETED":
                index.remove(record.ref)
                objects.pop(record.ref, None)
            else:
                index.put(record)
                objects[record.ref] = line["object"]
        listed = listed or line.get("checkpoint") == "listed"
        if listed:
            yield Moment(datetime.fromisoformat(line["at"]), line, index, objects)


def at_checkpoint(name, checkpoint):
    return next(moment for moment in replay(name) if moment.checkpoint == checkpoint)
