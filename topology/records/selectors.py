"""Kubernetes label selectors, and whether labels match one."""

from topology.records.base import Value


class Selector(Value, frozen=True):
    """A label selector, as requirements of key, operator and values."""

    requirements: tuple[tuple[str, str, tuple[str, ...]], ...] = ()

    def matches(self, labels: dict[str, str]) -> bool:
        return all(_passes(labels.get(key), operator, values) for key, operator, values in self.requirements)


def _passes(value: str | None, operator: str, values: tuple[str, ...]) -> bool:
    match operator:
        case "In" | "NotIn":
            return (value in values) == (operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) == (operator == "Exists")
        case "Gt" | "Lt" if value and values and value.isdecimal() and values[0].isdecimal():
            return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
    return False
