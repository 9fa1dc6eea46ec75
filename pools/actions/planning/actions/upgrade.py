"""Changes the Kubernetes version of a pool that no topology owns, with its image where that is pinned."""

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.actions import change_hardware as hardware
from pools.actions.planning.actions import rollout
from pools.actions.planning.actions import upgrade_skew as skew
from pools.actions.planning.actions.change_hardware import IMAGE, TEMPLATE
from pools.actions.planning.actions.upgrade_outcome import judge
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.drains import upgraded_undrained
from pools.actions.planning.guards.replacement import cannot_join
from pools.actions.planning.guards.table import warning
from pools.actions.planning.new_hardware import new_hardware
from pools.actions.planning.plan import Guard, Param
from pools.actions.planning.situation import PoolSituation, RecipesOf
from pools.status.state.up_to_date import runs
from pools.status.wording import listed
from topology.graph.joined import PoolRecords
from topology.records import Pool, PoolType
from topology.records.versions import (
    leaves_patch_open,
    parse_version,
    plain_version,
    same_minor,
)

VERSION = Param("version", "Version", "version", "Such as v1.34.1.", required=True)


def with_workers(reader: Reader, situation: PoolSituation) -> PoolSituation:
    """Adds the cluster's worker pools, which a control plane's version skew check needs."""
    pool, cluster = situation.pool, situation.records.cluster
    if cluster and pool.type is PoolType.CONTROL_PLANE:
        workers = [each for each in reader.pools_of(cluster, members=False) if each.ref != pool.ref]
        situation = dataclasses.replace(situation, workers=tuple(workers))
    return situation


def _read_more(reader: Reader, situation: PoolSituation, _: RecipesOf) -> PoolSituation:
    hardware.read_templates(reader, situation)
    return with_workers(reader, situation)


def image_holds_version(records: PoolRecords) -> bool:
    """Whether a new version needs a new image: one is pinned, and machines do not download their version."""
    return bool(records.hardware.pinned_field) and not records.downloads_version


def _field_with_release(records: PoolRecords) -> str:
    """The cloud moves to a new minor version without it, and is then asked for the old release again."""
    named = (each for each in records.editable("image") if each.is_set and each.editing.sticks)
    return next((each.path for each in named if records.minor_only), "")


def misspelt(pool: Pool, version: str) -> Iterator[Guard]:
    if pool.versioning.lacks_suffix(version):
        example = plain_version(version) + pool.versioning.suffix
        message = f"The machines of {pool.name} would ask for a release named {version}, and there is none."
        yield block(Code.UNSUPPORTED, message, f"Give the release's whole name, such as {example}.")


def ignores_patch(records: PoolRecords, version: str) -> bool:
    """Whether the version differs at most in a patch that nothing acts on. A pinned image can bring one."""
    pinned = bool(records.hardware.pinned_field)
    return records.minor_only and not pinned and same_minor(records.pool.version, version)


def cannot_reach(pools: Sequence[PoolRecords], version: str) -> bool:
    """Whether all of them ignore this patch, whatever they are set to, and one is not seen to run it."""
    wanted = parse_version(version)
    if not (wanted and wanted.patch) or not all(ignores_patch(each, version) for each in pools):
        return False
    reported = (
        [node.kubelet_version for node in each.nodes.values()] or each.pool.versions for each in pools
    )
    return not all(texts and all(runs(text, version, managed=True) for text in texts) for texts in reported)


def ignored_patch(pools: Sequence[PoolRecords], version: str) -> Guard:
    names = listed([each.pool.name for each in pools])
    message = (
        f"The provider of {names} acts only on the minor version, so {version} would change nothing there."
    )
    ways = [
        f"What brings a patch to {each.profile.title}s: {each.profile.patched_by}"
        for each in pools
        if each.profile
    ]
    if any(each.pool.hosted for each in pools):
        ways.insert(0, "The cloud patches its control plane by itself.")
    return block(Code.PROVIDER_IGNORES, message, " ".join(dict.fromkeys(ways)))


def gated(pool: Pool, version: str) -> Iterator[Guard]:
    if pool.versioning.gate and not same_minor(pool.version, version):
        message = f"The provider of {pool.name} may hold a new minor version until someone acknowledges it."
        yield warn(Code.UPGRADE_HELD, f"{message} {pool.versioning.gate}")


def form(situation: PoolSituation) -> Iterator[Param]:
    """Only a version that cannot go without an image asks for one. Any other new image is a change."""
    pool, records = situation.pool, situation.records
    example = "4.19.3" if pool.versioning.scheme == "openshift" else f"v1.34.1{pool.versioning.suffix}"
    yield replace(VERSION, initial=pool.version, help=f"Such as {example}.")
    required = image_holds_version(records)
    if hardware.can_write(records, "image"):
        help = f"One that is built for the new version. The pool pins {records.hardware.image}."
        if required or _field_with_release(records):
            yield replace(IMAGE, required=required, help=help)
    # A template can pin its image in a field that we do not know.
    elif pool.template.infra and hardware.takes_template(records):
        help = f"One whose image has the new version. It is now {pool.template.infra.name}."
        yield replace(TEMPLATE, required=required, help=help)


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    pool, profile = situation.pool, situation.records.profile
    if pool.topology_owned:
        message = (
            f"The topology of Cluster {pool.meta.cluster} sets this pool's version, and would undo an edit."
        )
        yield block(Code.TOPOLOGY_OWNED, message, "Upgrade the Cluster instead.")
    elif profile and not situation.behaviour.reads_version:
        message = f"This {profile.title} does not read the MachinePool's version."
        yield block(Code.PROVIDER_IGNORES, message, f"What replaces instances here: {profile.replaced_by}")
    elif not pool.version:
        yield block(Code.UNSUPPORTED, f"This {pool.kind} sets no version.", "Use its provider's tools.")
    elif version := situation.params.get("version"):
        yield from _check_version(situation, version)


def _check_version(situation: PoolSituation, version: str) -> Iterator[Guard]:
    pool = situation.pool
    if _asks_for_an_ignored_patch(situation, version):
        yield ignored_patch([situation.records], version)
        return
    # A suffix can be all that an upgrade changes, and a service that picks the patch release stores none.
    if f"{version.lstrip('v')}.".startswith(f"{pool.version.lstrip('v')}.") and not hardware.differs(
        situation
    ):
        if situation.progress.under_way:
            message = f"The upgrade to {version} is already under way. {situation.progress.cause}".strip()
            yield block(Code.ROLLOUT_UNDER_WAY, message, "Let it finish, or deal with what holds it.")
        else:
            yield block(
                Code.NO_CHANGE, f"The pool's version is already {pool.version}.", "Choose another version."
            )
        return
    yield from misspelt(pool, version)
    skewed = list(skew_guards(situation, version))
    yield from skewed
    if pool.desired and all(each.level == "warn" for each in skewed):
        # A control plane's status lags the end of its upgrade, and a warning would halt a campaign then.
        yield from warning(cannot_join(situation, pool.versioning.spelt(version), skew_only=True))
    yield from gated(pool, version)
    yield from _check_image(situation, version)
    yield from rollout.on_delete(situation)
    if _only_new_machines(situation):
        message = "The provider will not replace the running machines: only new ones get this version."
        yield warn(Code.ONLY_NEW_MACHINES, message, "Roll the pool, or replace its instances, afterwards.")


def _asks_for_an_ignored_patch(situation: PoolSituation, version: str) -> bool:
    records, present, wanted = (
        situation.records,
        parse_version(situation.pool.version),
        parse_version(version),
    )
    if not (present and wanted and records.minor_only and same_minor(records.pool.version, version)):
        return False
    # A new image does bring a patch, and `pinned-image` asks for one that is missing.
    if records.hardware.pinned_field and situation.params.get(IMAGE.name) != records.hardware.image:
        return False
    # A repeat of an upgrade that is under way, or of the bare minor version, has a better answer.
    repeats = wanted.order == present.order and (situation.progress.under_way or not wanted.patch)
    return not repeats


def skew_guards(situation: PoolSituation, version: str) -> Iterator[Guard]:
    records, pool = situation.records, situation.pool
    # Versions of different schemes cannot be compared.
    scheme, control = pool.versioning.scheme, records.control_plane
    if pool.type is PoolType.CONTROL_PLANE:
        workers = [each for each in situation.workers if each.versioning.scheme == scheme]
        yield from skew.of_control_plane(pool, workers, version)
    else:
        yield from skew.of_workers(
            pool, control if control and control.versioning.scheme == scheme else None, version
        )


def _only_new_machines(situation: PoolSituation) -> bool:
    return situation.behaviour.on_change == "new-only"


def _check_image(situation: PoolSituation, version: str) -> Iterator[Guard]:
    records, infra = situation.records, situation.pool.template.infra
    if blocks := list(hardware.check(situation)):
        yield from blocks
    elif infra and image_holds_version(records):
        pinned = f"{infra.kind} {infra.name} pins its image in {records.hardware.pinned_field}"
        unread = hardware.other_template(situation) and not situation.is_read_afresh
        if situation.params.keys() == {VERSION.name}:
            needed = IMAGE if hardware.can_write(records, "image") else TEMPLATE
            message = f"{pinned}, so a new version alone would not change what the machines run."
            yield block(Code.PINNED_IMAGE, message, f"Also give the {needed.name} for {version}.")
        elif not (unread or "image" in hardware.resulting(situation)):
            yield warn(
                Code.PINNED_IMAGE, f"{pinned}, and that image stays. It must be able to run {version}."
            )
    elif (path := _field_with_release(records)) and not (
        hardware.differs(situation) or same_minor(situation.pool.version, version)
    ):
        message = f"{path} stays at {records.hardware.image}, which its provider will go on asking for."
        yield warn(Code.PINNED_IMAGE, message, f"Also give the latest release for {version} as the image.")


def draft(situation: PoolSituation, effect: Effect) -> Draft:
    pool, records = situation.pool, situation.records
    version = pool.versioning.spelt(situation.params["version"])
    other = hardware.other_template(situation)
    image = other.name if other else hardware.asked_for(situation).get("image")
    writes = hardware.writes_for(situation, "" if version == pool.version else version)
    sentence = f"Take {pool.name} from {pool.version} to {version}" + (f", on {image}." if image else ".")
    if version == pool.version:
        sentence = f"Move {pool.name} to {image}. It stays on {version}."
    profile = records.profile
    if profile:
        notes: tuple[str, ...] = (f"What replaces instances here: {profile.replaced_by}",)
    elif pool.control and pool.control.updates == "in-place" and not image:
        notes = ("Its machines are updated in place, and none is replaced.",)
    else:
        notes = (
            rollout.pace(situation, effect)
            if situation.records.has_machines
            else "Its provider does the rest.",
        )
    if leaves_patch_open(effective := situation.records.effective(version), version) and not image:
        notes += (f"Its provider acts only on {effective}, and the cloud picks the patch.",)
    return Draft(
        sentence,
        writes,
        (*hardware.differences(situation), *hardware.notes_on(situation), *notes),
        destructive=True,
        hardware=new_hardware(records, hardware.resulting(situation), version),
    )


ACTION = ActionType[PoolSituation](
    name="upgrade",
    target="pool",
    label="Upgrade",
    description="Move the pool to another Kubernetes version.",
    role=Role.OPERATOR,
    destructive=True,
    params=(VERSION, IMAGE, TEMPLATE),
    effect=lambda situation: Effect(GuardColumn.UPGRADE, unavailable=rollout.taken_at_once(situation)),
    check=check,
    draft=draft,
    judge=judge,
    form=form,
    detail="to {version}".format_map,
    read_more=_read_more,
    replaces_all=True,
    why_undrained=upgraded_undrained,
    writes_in_order=True,
)
