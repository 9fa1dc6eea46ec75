"""The team's own links, to a cloud console, logs or runbooks, from the file in the setting LINKS."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec
from django.conf import settings

from pools.access.selector import LabelSelector, is_label_key
from pools.fleet.selector import SelectorError, parse_selector
from topology.documents import read_list

LinkSubject = Literal["cluster", "pool", "machine", "finding"]
MAX_LINKS = 200

_OF_A_CLUSTER = ("management", "namespace", "cluster", "region")
_OF_A_POOL = (*_OF_A_CLUSTER, "pool", "kind", "provider")
_OF_A_MACHINE = (
    "machine",
    "node",
    "address",
    "zone",
    "provider_id",
    "instance_id",
    "project",
    "resource_group",
)
PLACEHOLDERS: dict[LinkSubject, tuple[str, ...]] = {
    "cluster": _OF_A_CLUSTER,
    "pool": _OF_A_POOL,
    "machine": (*_OF_A_POOL, *_OF_A_MACHINE),
    "finding": (*_OF_A_POOL, "code", "level", "subject"),
}
# Other braces, as in a Grafana query, are left as they are.
_PLACEHOLDER = re.compile(r"\{ ?([\w:./-]+) ?\}")
_ORIGIN = re.compile(r"https?://[^/?#]+", re.IGNORECASE)
_HOST_PART = re.compile(r"[A-Za-z0-9-]+")


class TeamLink(NamedTuple):
    title: str
    url: str


class _WrittenLink(msgspec.Struct, forbid_unknown_fields=True):
    title: Annotated[str, msgspec.Meta(min_length=1, max_length=60)]
    subject: LinkSubject = msgspec.field(name="for")
    url: Annotated[str, msgspec.Meta(max_length=4000)]
    selector: str = ""
    providers: list[str] | str = []
    codes: list[str] | str = []


class LinkTemplate(msgspec.Struct, frozen=True):
    title: str
    subject: LinkSubject
    url: str
    selector: LabelSelector
    only: dict[str, frozenset[str]]  # the values, in lower case, that a placeholder must have

    def fill(self, values: Mapping[str, str], labels: dict[str, str]) -> str | None:
        """None if it does not apply, or a value is missing: a link to the wrong thing is worse than none."""
        values = {**values, **{f"label:{key}": value for key, value in labels.items()}}
        origin = _ORIGIN.findall(self.url)[0]
        fits = (
            self.selector.matches(labels)
            and all(values.get(name, "").lower() in allowed for name, allowed in self.only.items())
            and all(values.get(name, "").strip(".") for name in _PLACEHOLDER.findall(self.url))
            # A value must not lead to another site.
            and all(_HOST_PART.fullmatch(values[name]) for name in _PLACEHOLDER.findall(origin))
        )
        if not fits:
            return None
        return _PLACEHOLDER.sub(lambda found: quote(values[found[1]], safe="", errors="replace"), self.url)


def links_for(subject: LinkSubject, values: Mapping[str, str], labels: dict[str, str]) -> list[TeamLink]:
    templates = (each for each in _loaded(settings.LINKS) if each.subject == subject)
    return [TeamLink(each.title, url) for each in templates if (url := each.fill(values, labels))]


def load_links(path: Path | None) -> tuple[LinkTemplate, ...]:
    """Raises DocumentError."""
    origin = f"The links file {path}"
    return tuple(read_list(Path(path), origin, "link", _template, MAX_LINKS)) if path else ()


_loaded = functools.cache(load_links)


def _template(entry: Any) -> LinkTemplate:
    try:
        written = msgspec.convert(entry, _WrittenLink)
        selector = parse_selector(written.selector)
    except SelectorError as error:
        raise ValueError(error.message) from None
    except msgspec.ValidationError as error:
        kinds = ", ".join(PLACEHOLDERS)
        raise ValueError(
            f"{error}. A link needs a `title`, a `url`, and `for` with one of {kinds}."
        ) from None
    url, known = written.url.strip(), PLACEHOLDERS[written.subject]
    if not _ORIGIN.match(url) or not urlsplit(_PLACEHOLDER.sub("0", url)).hostname:
        raise ValueError("`url` must start with https:// or http://, and name a host.")
    if re.search(r"\$\{[\w:./-]+\}|\{\{ ?[\w:./-]+ ?\}\}", url):
        raise ValueError("write a placeholder in single braces, as in {cluster}.")
    for name in _PLACEHOLDER.findall(url):
        if name not in known and not (
            name.startswith("label:") and is_label_key(name.removeprefix("label:"))
        ):
            raise ValueError(
                f"a {written.subject} has no {{{name}}}. It has {', '.join(known)} and label:NAME."
            )
    only = {"provider": _words(written.providers), "code": _words(written.codes)}
    for name in (name for name, words in only.items() if words and name not in known):
        raise ValueError(f"`{name}s` does not apply to a {written.subject}.")
    return LinkTemplate(written.title, written.subject, url, selector, {k: v for k, v in only.items() if v})


def _words(value: list[str] | str) -> frozenset[str]:
    items = value.split(",") if isinstance(value, str) else value
    return frozenset(each.strip().lower() for each in items) - {""}
