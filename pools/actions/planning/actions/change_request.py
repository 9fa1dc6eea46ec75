"""What the request for a change says, whether of a pool or of a Cluster."""

from collections.abc import Iterator, Mapping
from typing import Any

from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.plan import Guard, Param
from pools.status.wording import listed
from topology.records.variables import as_text

FROM = Param("from", "From", "values", 'The values that it must still have, such as {"image": "ami-1"}.')

# By a name for people, such as "image" or "variable imageId".
Values = dict[str, Any]


def named(params: Mapping[str, Any]) -> Values:
    plain = {
        name.replace("_", " "): value for name, value in params.items() if name not in ("variables", "from")
    }
    return plain | {f"variable {name}": value for name, value in params.get("variables", {}).items()}


def detail(params: Mapping[str, Any]) -> str:
    parts = [f"{name} to {_shown(value)}" for name, value in named(params).items()]
    return f"({listed(parts, 5)})" if parts else ""


def old_and_new(present: Values, wanted: Values) -> str:
    return listed(
        [f"{name} from {_shown(present.get(name))} to {_shown(value)}" for name, value in wanted.items()], 20
    )


def check_origin(params: Mapping[str, Any], present: Values, wanted: Values) -> Iterator[Guard]:
    """`wanted` are the requested values that the target does not have yet."""
    done = named(params).keys() - wanted.keys()
    for name, expected in named(params.get(FROM.name, {})).items():
        if name not in done and _shown(present.get(name)) != _shown(expected):
            message = f"Its {name} is now {_shown(present.get(name))}, and no longer {_shown(expected)}."
            yield block(Code.OTHER_VALUE, message, "Find out who changed it, and why.")


def _shown(value: Any) -> str:
    return "none" if value in (None, "") else as_text(value)
