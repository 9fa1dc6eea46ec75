"""Reads and checks profile files: ours, and the user's."""

import re
from collections.abc import Mapping
from pathlib import Path
from string import Formatter
from typing import Literal, get_args, get_origin, get_type_hints

import msgspec

from topology.documents import DocumentError, read_documents
from topology.providers.instances import COMMAND_PLACEHOLDERS
from topology.providers.profile import Profile, Test

Profiles = Mapping[tuple[str, str], Profile]
"""Profiles by API group and kind."""

MAX_FILE_BYTES = 1_000_000


class ProfileError(Exception):
    pass


def load_profiles(path: str | Path | None) -> Profiles:
    """The built-in profiles plus those in the file, which win for the same kind."""
    return {**BUILT_IN, **_read_file(Path(path).expanduser())} if path else BUILT_IN


def _read_file(path: Path) -> Profiles:
    profiles: dict[tuple[str, str], Profile] = {}
    for number, entry in enumerate(_entries(path), start=1):
        named = f" ({entry['kind']})" if isinstance(entry, dict) and "kind" in entry else ""
        try:
            profile = msgspec.convert(_tidied(entry), Profile)
            _check(profile)
            if (profile.group, profile.kind) in profiles:
                raise ValueError("this kind already has a profile in the file")
        except (msgspec.ValidationError, ValueError) as error:
            raise ProfileError(
                f"{path}, profile {number}{named}: {_explained(error)}. "
                "docs/providers.md lists every key and value."
            ) from None
        profiles[profile.group, profile.kind] = profile
    return profiles


def _entries(path: Path) -> list[object]:
    try:
        documents = read_documents(path, f"The profile file {path}", MAX_FILE_BYTES)
    except DocumentError as error:
        raise ProfileError(str(error)) from None
    entries = [
        entry for document in documents for entry in (document if isinstance(document, list) else [document])
    ]
    if not entries:
        raise ProfileError(f"The profile file {path} holds no profile.")
    return entries


def _tidied(entry: object) -> object:
    """Accepts what can mean only one thing: an empty key, a bare no, a path without a list."""
    if not isinstance(entry, dict):
        return entry
    entry = {key: value for key, value in entry.items() if value is not None}
    if isinstance(drains := entry.get("cloud_drains"), bool):
        entry["cloud_drains"] = "yes" if drains else "no"
    if isinstance(fields := entry.get("fields"), dict):
        entry["fields"] = {
            key: value if isinstance(value, list) else [value]
            for key, value in fields.items()
            if value is not None
        }
    return entry


def _explained(error: Exception) -> str:
    text = str(error).replace("`$.", "`")
    for key, type in get_type_hints(Profile).items():
        if get_origin(type) is Literal and text.endswith(f"at `{key}`"):
            return f"`{key}` must be one of {', '.join(get_args(type))}"
    text = re.sub(r"`str` matching regex '\^\(spec.*'", "a path such as spec.size or spec.zones[]", text)
    example = "example.com" if text.endswith("`group`") else "ExampleMachinePool"
    return re.sub(r"`str` matching regex '.*'", f"a name such as {example}", text)


def _check(profile: Profile) -> None:
    for field in msgspec.structs.astuple(profile.fields):
        for test in field:
            if (
                isinstance(test, Test)
                and bool(test.equals) + bool(test.unless) + (test.below is not None) > 1
            ):
                raise ValueError(
                    f"the test of {test.path} may have only one of `equals`, `unless` and `below`"
                )
    acts_on_machines = profile.mark != "ignored" or profile.deletion_terminates
    if profile.machines == "never" and acts_on_machines:
        raise ValueError("`mark` and `deletion_terminates` need `machines: always` or `optional`")
    mark_needed = {"marked-at-once": "immediate", "outdated-first": "priority", "cloud": "ignored"}
    if profile.mark != mark_needed[profile.scale_down]:
        raise ValueError(
            f"`scale_down: {profile.scale_down}` needs `mark: {mark_needed[profile.scale_down]}`"
        )
    try:
        parts = list(Formatter().parse(profile.terminate_command or ""))
    except ValueError:
        raise ValueError("`terminate_command` has a lone brace; write a literal one twice") from None
    for _, name, format_spec, conversion in parts:
        # Either would be applied after the value has been quoted for the shell.
        if format_spec or conversion:
            raise ValueError("`terminate_command` takes only plain placeholders, such as {instance}")
        if name is not None and name not in COMMAND_PLACEHOLDERS:
            raise ValueError(
                f"`terminate_command` has {{{name}}}, which is none of {', '.join(COMMAND_PLACEHOLDERS)}"
            )


BUILT_IN: Profiles = {
    key: profile
    for file in sorted(Path(__file__).with_name("profiles").glob("*.yaml"))
    for key, profile in _read_file(file).items()
}
