"""The steps that give one cluster's targets new values in place of old ones. Each target has one step."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from pools.actions.planning.actions import change, change_cluster
from pools.actions.planning.actions.change_hardware import FACTS
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.campaigns.new_values import NewValues
from pools.campaigns.planning.drafts import StepDraft, WaveChooser
from pools.campaigns.states import NO_WAVE, VALUE_UNKNOWN
from pools.campaigns.values import VARIABLE, flat, in_words, nested
from pools.status.wording import listed
from topology.graph.joined import PoolRecords
from topology.records import Cluster, Pool
from topology.records.variables import as_text, may_show

_Values = dict[str, Any]


def value_steps(
    pools: Sequence[PoolRecords], values: NewValues, waves: WaveChooser, now: datetime
) -> list[StepDraft]:
    """`pools` are all those of one cluster, the control plane first."""
    pairs = values.pairs
    whole = _of_cluster(pools, pairs, waves, now)
    steps = [whole] if whole else []
    for records in pools:
        if (wave := waves.of_pool(records)) and (step := _of_pool(wave, records, pairs, now)):
            if whole and not whole.skipped and any(each is records for each in whole.pools):
                message = f"{records.pool.name} may roll twice: for its Cluster's step, and for its own."
                step.guards.append(Guard("rolls-twice", "warn", message))
            steps.append(step)
    return steps


def _of_cluster(
    pools: Sequence[PoolRecords], pairs: Mapping[str, _Values], waves: WaveChooser, now: datetime
) -> StepDraft | None:
    cluster, owned = pools[0].cluster, [each for each in pools if each.entry]
    if not (cluster and cluster.topology and owned):
        return None
    present = flat({"class": cluster.topology.cluster_class.name, "variables": cluster.topology.values})
    if not (old := _matching(present, pairs)):
        return None
    step = _step(waves.first(cluster.meta.labels), cluster, owned, old, pairs)
    situation = ClusterSituation(
        now=now,
        params=step.params,
        cluster=cluster,
        cluster_class=pools[0].cluster_class,
        pools=tuple(PoolSituation(now=now, params=step.params, records=each) for each in pools),
    )
    reached = [each.records for each in change_cluster.reached_pools(situation)]
    step.pools = reached or owned
    if step.wave:
        return step.check(change_cluster.ACTION, situation)
    step.wave = min(filter(None, map(waves.of_pool, reached)), default=0)
    message = f"The Cluster sets the {listed([in_words(key) for key in old])}, and no wave selects it."
    return step.skip(NO_WAVE, message, "Select it by its own labels.") if step.wave else None


def _of_pool(
    wave: int, records: PoolRecords, pairs: Mapping[str, _Values], now: datetime
) -> StepDraft | None:
    step = StepDraft(wave=wave, verb="change", target=records.pool, pools=[records])
    if pairs.keys() & FACTS.keys() and _is_unread(records):
        return step.skip(VALUE_UNKNOWN, "Its template cannot be read, so it may have an old value.")
    types = records.hardware.instance_type.split(", ")
    if len(types) > 1 and pairs.get("instance_type", {}).keys() & types:
        return step.skip(
            Code.UNSUPPORTED, "It has several instance types, and only a single one can be changed."
        )
    holders: dict[str, set[str]] = {
        fact: {VARIABLE + name for name in change.variables_behind(records, fact)} for fact in FACTS
    }
    # Where the campaign changes the variable that gives the image or the type, that is enough.
    changing = _matching(flat({"variables": records.variables}), pairs)
    hardware: _Values = {
        fact: getattr(records.hardware, fact)
        for fact in FACTS
        if not holders[fact] or holders[fact] - changing.keys()
    }
    overrides = flat({"variables": records.entry.values if records.entry else {}})
    if not (old := _matching(hardware | overrides, pairs)):
        return None
    step = _step(wave, records.pool, [records], old, pairs)
    # A topology passes a variable on later, so only the variable tells whether the change still stands.
    step.before = {
        name: value for key, value in step.before.items() for name in sorted(holders.get(key) or [key])
    }
    return step.check(change.ACTION, PoolSituation(now=now, params=step.params, records=records))


def _is_unread(records: PoolRecords) -> bool:
    infra = records.pool.template.infra
    if infra is None or records.infra:
        return False
    return records.is_unseen(infra) or any(each.ref == infra for each in records.unreadable)


def _matching(present: _Values, pairs: Mapping[str, _Values]) -> _Values:
    return {key: value for key, value in present.items() if as_text(value) in pairs.get(key, ())}


def _step(
    wave: int, target: Pool | Cluster, pools: list[PoolRecords], old: _Values, pairs: Mapping[str, _Values]
) -> StepDraft:
    new = {key: _typed_like(value, pairs[key][as_text(value)]) for key, value in old.items()}
    return StepDraft(
        wave=wave,
        verb="change",
        target=target,
        pools=pools,
        params=nested(new) | {"from": nested(old)},
        before={key: as_text(value) for key, value in old.items()},
    )


def _typed_like(old: Any, new: Any) -> Any:
    """A form gives only text, and YAML reads 100 as a number whatever the variable holds."""
    if isinstance(old, str):
        return as_text(new)
    with suppress(AttributeError, TypeError, ValueError, RecursionError):
        parsed = json.loads(new.lower() if isinstance(old, bool) else new)
        json.dumps(parsed, allow_nan=False)
        return parsed if may_show(parsed) else new
    return new
