"""What a profile says about a tool or a controller, outside Cluster API, that writes pools or Clusters."""

from fnmatch import fnmatchcase
from typing import Literal

from topology.providers.profile import Declared, Group, Name, Text


class WriterProfile(Declared, frozen=True):
    """It is recognised by any one of its owner groups, annotations, labels and field managers."""

    writer: Name
    # generator: it makes the object from one of its own, and undoes edits. autoscaler: it sets replicas.
    # harmless: it writes once and does not come back, or is Cluster API itself.
    role: Literal["generator", "autoscaler", "harmless"] = "generator"
    source: Text = "configuration"  # what a generator makes the object from
    undoes: Text = "within seconds"  # when a generator undoes an edit
    # Set for an autoscaler that does not adopt a replacement: the warning, with what to do instead.
    on_replacement: Text | None = None
    owner_groups: tuple[Group, ...] = ()
    # The value of such an annotation or label names the source.
    annotations: tuple[Name, ...] = ()
    labels: tuple[Name, ...] = ()
    managers: tuple[Name, ...] = ()  # `*` stands for any text
    # For a harmless one whose name others use too: a server-side apply under it does raise a warning.
    unless_it_applies: bool = False

    def is_manager(self, manager: str) -> bool:
        return any(fnmatchcase(manager, pattern) for pattern in self.managers)
