"""Reads the table's settings from environment variables, and reports every fault at once."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from capi_dashboard.config import parsers
from capi_dashboard.config.names import is_service_link, near_misses
from capi_dashboard.config.options import PREFIX, TABLE, Option

# Hosting platforms set these two without our prefix.
UNPREFIXED = ("DATABASE_URL", "REDIS_URL")


class SettingsError(ImproperlyConfigured):
    pass


def variables_of(name: str) -> list[str]:
    """Every environment variable for this setting, highest priority first."""
    stems = [PREFIX + name, name] if name in UNPREFIXED else [PREFIX + name]
    return [variable for stem in stems for variable in (stem, f"{stem}_FILE")]


def source_of(name: str) -> str:
    """The variable that gives this setting, if any does."""
    return next((variable for variable in variables_of(name) if _text_of(variable, os.environ)), "")


def is_set(name: str) -> bool:
    return bool(source_of(name))


def clear(name: str) -> None:
    for variable in variables_of(name):
        os.environ.pop(variable, None)


def assign(name: str, value: object) -> None:
    """Sets a setting for this process, if Django is not yet set up, and for its children."""
    clear(name)
    os.environ[PREFIX + name] = str(value)


def assign_default(name: str, value: object) -> None:
    if not is_set(name):
        assign(name, value)


def texts() -> dict[str, str]:
    """The settings that are given, as text that means the same in any working directory."""
    given = [(option, _given(option, os.environ)[1]) for option in TABLE]
    return {option.name: _with_whole_paths(option, text) for option, text in given if text}


def _with_whole_paths(option: Option, text: str) -> str:
    if option.name == "KUBECONFIG":
        return os.pathsep.join(str(parsers.path(each.strip())) for each in text.split(os.pathsep) if each)
    return str(parsers.path(text)) if option.parse in (parsers.path, parsers.existing_file) else text


def read(option: Option) -> Any:
    """One value, which need not be among the server's settings."""
    return _value(option, os.environ)


def load(environ: Mapping[str, str] = os.environ) -> dict[str, Any]:
    values: dict[str, Any] = {}
    faults = near_misses(environ)
    for option in TABLE:
        try:
            values[option.name] = _value(option, environ)
        except SettingsError as error:
            faults.append(str(error))
    faults = faults or _faults_between(values)
    if faults:
        raise SettingsError("\n".join(faults))
    values["DATA_DIR"] = values["DATA_DIR"] or default_data_dir()
    return values


def default_data_dir(name: str = "capi-dashboard") -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser().absolute() / name


def _value(option: Option, environ: Mapping[str, str]) -> Any:
    source, text = _given(option, environ)
    text = text or option.default
    if not text:
        return copy.copy(option.unset)
    try:
        return option.parse(text)
    except ValueError as error:
        flag = f" ({option.flag})" if option.flag else ""
        quoted = "" if option.secret else f" Got {text[:200]!r}."
        raise SettingsError(f"{source}{flag} {error}.{quoted}") from None


def _given(option: Option, environ: Mapping[str, str]) -> tuple[str, str]:
    for variable in variables_of(option.name):
        text = _text_of(variable, environ)
        if not text:
            continue
        if variable.endswith("_FILE"):
            return variable, _read(variable, text)
        if environ.get(f"{variable}_FILE"):
            raise SettingsError(f"{variable} and {variable}_FILE are both set. Unset one of them.")
        return variable, text
    return option.variable, ""


def _text_of(variable: str, environ: Mapping[str, str]) -> str:
    text = environ.get(variable, "").strip()
    return "" if is_service_link(variable, text) else text


def _read(variable: str, path: str) -> str:
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise SettingsError(f"{variable} names {path}, which cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{variable} names {path}, which is not UTF-8 text.") from None
    if not text:
        raise SettingsError(f"{variable} names {path}, which is empty.")
    return text


def _faults_between(values: dict[str, Any]) -> list[str]:
    if bool(values["OIDC_ISSUER"]) != bool(values["OIDC_CLIENT_ID"]):
        return [f"Single sign-on needs both {PREFIX}OIDC_ISSUER and {PREFIX}OIDC_CLIENT_ID."]
    return []
