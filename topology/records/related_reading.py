"""Reads bootstrap configs, address claims and Warning Events."""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from topology.records.base import Meta
from topology.records.common import read_common, read_ref
from topology.records.events import read_event
from topology.records.raw import Raw, get, items, mapping, text, time
from topology.records.related import AddressClaim, BootstrapConfig, LatestWarning
from topology.records.settings import read_settings, sealed

# The bootstrap controller fills these in, and renews the token in them. People seldom write them.
_RENEWED = {"discovery", "f:discovery", ".", "bootstrapTokens", "f:bootstrapTokens"}
_TOKEN = "fieldsV1.f:spec.f:joinConfiguration.f:discovery.f:bootstrapToken.f:token"
_LAST_APPLIED = "f:kubectl.kubernetes.io/last-applied-configuration"
# A controller may still be filling in defaults for so long.
_FIRST_WRITES = timedelta(minutes=5)


def read_bootstrap_config(raw: Raw) -> BootstrapConfig:
    common = read_common(raw)
    edited, created = _edited(raw), common["meta"].created
    # A renewed token changes these, and must not redraw a page.
    common["meta"] = replace(common["meta"], resource_version="", generation=0)
    common["observed_generation"] = None
    path = "spec.template.spec" if common["meta"].ref.kind.endswith("Template") else "spec"
    spec = _settings(mapping(raw, path))
    of_a_machine = any(owner.kind == "Machine" for owner in common["meta"].owners)
    return BootstrapConfig(
        **common,
        fingerprint=sealed(spec),
        settings={} if of_a_machine else read_settings(spec, path),
        edited=edited if edited and created and edited > created + _FIRST_WRITES else None,
        renewed=None if of_a_machine else _renewed(raw),
    )


def _settings(spec: Raw) -> Raw:
    """The spec, or a manager's share of it, without what the controller renews."""
    kept = {key: _without_renewed(value) for key, value in spec.items() if key != "."}
    return {key: value for key, value in kept.items() if value is not None}


def _without_renewed(section: Any) -> Any:
    if not (isinstance(section, dict) and section.keys() & _RENEWED):
        return section
    return {key: value for key, value in section.items() if key not in _RENEWED} or None


def _edited(raw: Raw) -> datetime | None:
    """When the settings were last edited.

    A field manager's time changes with any field that it owns, so only managers that own nothing but settings
    are used.
    """
    times = []
    for entry in items(raw, "metadata.managedFields"):
        spec, metadata = mapping(entry, "fieldsV1.f:spec"), mapping(entry, "fieldsV1.f:metadata")
        notes = mapping(metadata, "f:annotations").keys() - {".", _LAST_APPLIED}
        renews = any(isinstance(each, dict) and each.keys() & (_RENEWED - {"."}) for each in spec.values())
        if _settings(spec) and not (renews or notes or metadata.keys() - {"f:annotations"}):
            times.append(time(entry, "time"))
    return max(filter(None, times), default=None)


def _renewed(raw: Raw) -> datetime | None:
    entries = items(raw, "metadata.managedFields")
    return max(
        filter(None, (time(each, "time") for each in entries if get(each, _TOKEN) is not None)), default=None
    )


def read_address_claim(raw: Raw) -> AddressClaim:
    common = read_common(raw)
    return AddressClaim(
        **common,
        address_pool=read_ref(raw, common["meta"].ref.namespace, "spec.poolRef"),
        bound=bool(text(raw, "status.addressRef.name")),
    )


def read_warning(raw: Raw) -> LatestWarning:
    event = read_event(raw)
    ref = LatestWarning.ref_for(text(raw, "metadata.namespace"), text(raw, "involvedObject.uid"))
    seen = event.last_seen
    # A failing controller repeats its Event every few seconds, and a pool can have thousands of machines.
    if seen and not text(raw, "involvedObject.kind").endswith("MachinePool"):
        seen = seen.replace(second=0, microsecond=0)
    return LatestWarning(
        meta=Meta(ref, uid=text(raw, "metadata.uid")),
        reason=event.reason[:200],
        message=event.message,
        seen=seen,
        first=time(raw, "firstTimestamp", "eventTime"),
    )
