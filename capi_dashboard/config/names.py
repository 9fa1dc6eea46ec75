"""Tells a misspelt setting from a variable that is someone else's."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher, get_close_matches

from capi_dashboard.config.options import OPTIONS, PREFIX

# The terminal commands and `token` read these.
COMMAND_VARIABLES = ("URL", "TOKEN", "ROLE", "SCOPE", "DAYS")
# These resemble a setting: a build's version, a database's own keys in the chart's Secret, a saved token.
_NOT_OURS = re.compile(rf"{PREFIX}(VERSION|DATABASE_(USER|PORT|CA)|\w+_TOKEN)(_FILE)?")
# Without these the dashboard allows more than was meant, so a looser resemblance counts.
_SAFEGUARDS = ("READ_ONLY", "GIT_ONLY", "REQUIRE_APPROVAL", "IMPERSONATE")
_OF_A_SERVICE = re.compile(r"\w+_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)")


def _letters(name: str) -> str:
    return re.sub("[^A-Z0-9]", "", name.upper())


_NAMES = {_letters(name): name for stem in (*OPTIONS, *COMMAND_VARIABLES) for name in (stem, f"{stem}_FILE")}
_PREFIX = _letters(PREFIX)


def is_service_link(variable: str, value: str) -> bool:
    """Kubernetes sets these for each Service. One called capi-dashboard gives CAPI_DASHBOARD_PORT=tcp://…"""
    is_address = variable.endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://"))
    return is_address or bool(_OF_A_SERVICE.fullmatch(variable))


def near_misses(environ: Mapping[str, str]) -> list[str]:
    """A fault for each. To ignore CAPI_DASHBOARD_READONLY would leave writes on."""
    known = {PREFIX + name for name in _NAMES.values()}
    return [
        f"{variable} is not a setting. Write {PREFIX}{meant}, or unset it."
        for variable, value in sorted(environ.items())
        if variable not in known and value.strip()
        if not (_NOT_OURS.fullmatch(variable) or is_service_link(variable, value))
        if (meant := _meant_by(_letters(variable)))
    ]


def _meant_by(variable: str) -> str:
    if variable.startswith(_PREFIX):
        # The chart adds the prefix to a Secret's keys, which may have it already.
        name = variable.removeprefix(_PREFIX).removeprefix(_PREFIX)
        return _closest(name, 0.75) or next((each for each in _SAFEGUARDS if _letters(each) in name), "")
    for safeguard in _SAFEGUARDS:
        if variable in (half + _letters(safeguard) for half in ("CAPI", "CAPIDASH", "DASHBOARD")):
            return safeguard
    for length in (len(_PREFIX), len(_PREFIX) - 1, len(_PREFIX) + 1):
        is_close = SequenceMatcher(None, variable[:length], _PREFIX).ratio() >= 0.9
        if is_close and (name := _closest(variable[length:], 0.9)):
            return name
    return ""


def _closest(name: str, cutoff: float) -> str:
    """Without _FILE, which would make any two names that end in it look alike."""
    if name in _NAMES:
        return _NAMES[name]
    stem = name.removesuffix("FILE")
    close = get_close_matches(stem, [each for each in _NAMES if f"{each}FILE" in _NAMES], 1, cutoff)
    return _NAMES[close[0] + name[len(stem) :]] if close else ""
