"""All the profiles in use, of pools, control planes and other writers."""

from collections.abc import Iterable

from topology.providers.control_plane import ControlPlaneProfile
from topology.providers.profile import Profile
from topology.providers.writers import WriterProfile

AnyProfile = Profile | ControlPlaneProfile | WriterProfile


class Catalog(dict[tuple[str, str], Profile]):
    """The profiles of pools by API group and kind, with those of control planes beside them.

    Of two profiles for one kind the later wins. Condition types are gathered from all of them: a Machine
    is read without its control plane, and a kind with no profile often borrows another's types.
    """

    def __init__(self, profiles: Iterable[AnyProfile]) -> None:
        self.entries = tuple(profiles)
        pools = [each for each in self.entries if isinstance(each, Profile)]
        planes = [each for each in self.entries if isinstance(each, ControlPlaneProfile)]
        super().__init__({(each.group, each.kind): each for each in pools})
        self.control_planes = {(each.group, each.kind): each for each in planes}
        # The user's come first.
        self.writers = tuple(each for each in reversed(self.entries) if isinstance(each, WriterProfile))
        self.by_worker_bootstrap = {kind: each for each in planes for kind in each.worker_bootstrap}
        self.member_labels = frozenset(label for each in planes for label in each.member_labels)

        names = [each.conditions for each in planes]
        self.etcd = tuple(dict.fromkeys(type for each in names for type in each.etcd))
        self.checks = tuple(dict.fromkeys(type for each in names for type in each.checks))
        self.up_to_date = tuple(dict.fromkeys(type for each in names for type in each.up_to_date))
        self.etcd_member = {type: title for each in names for type, title in each.etcd_member.items()}
        self.components = {type: title for each in names for type, title in each.components.items()}
        self.activities = frozenset(
            [type for each in names for type in each.activities]
            + [type for each in pools for type in each.activities]
        )
