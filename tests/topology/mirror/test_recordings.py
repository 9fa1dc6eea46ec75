"""Watch streams from Cluster API's own controllers, through the writer and back out of Redis."""

from datetime import datetime

import pytest

from pools.status.summary import PoolSummary
from pools.worker.mirroring import writer_and_recorder
from tests.support.mirroring import everything_in
from tests.support.recordings import AWS_RECORDINGS, PLANTED_SECRETS, RECORDINGS, recorded_lines
from topology.mirror import kinds
from topology.mirror.leases import Lease
from topology.mirror.status import Report
from topology.records import CORE_KINDS, read


@pytest.mark.parametrize("name", RECORDINGS + AWS_RECORDINGS)
def test_a_recording_replays_with_nothing_unreadable_and_no_secret_stored(redis, reader, name):
    lines = recorded_lines(name)
    referred = kinds.referred_to(read(line["object"]) for line in lines if "object" in line)
    roles = dict.fromkeys(CORE_KINDS) | referred
    writer, _ = writer_and_recorder(Lease(redis, "east"))
    listed, pools_seen = False, 0

    for number, line in enumerate(lines):
        if raw := line.get("object"):
            kind = (raw["apiVersion"].partition("/")[0], raw["kind"])
            if kind in roles:
                record = read(raw, roles[kind])
                writer.remove(record.ref) if line["type"] == "DELETED" else writer.put(record)
        listed = listed or "checkpoint" in line
        if not listed or ("checkpoint" not in line and number % 25):
            continue
        writer.commit(datetime.fromisoformat(line["at"]), Report(), contact_age=0)
        assert reader.status("east").unreadable == ()
        if "checkpoint" in line:
            for key in writer.index.pool_keys():
                assert reader.pool("east", key, PoolSummary).records == writer.index.pool(key)
                pools_seen += 1
            stored = everything_in(redis)
            assert "provider_id=" in stored or not writer.index.pool_keys()
            assert not [secret for secret in PLANTED_SECRETS if secret in stored]
    assert pools_seen
