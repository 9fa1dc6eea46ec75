"""How old a pool's machines are. An instance with no Machine is as old as its Node."""

from datetime import datetime

from pools.status.state.members import Members


def has_machine_before(members: Members, moment: datetime) -> bool | None:
    """Whether one was made before then. None if that depends on a machine whose age is not known."""
    created = [each.created for each in members.by_key.values()]
    if any(each and each < moment for each in created):
        return True
    records = members.records
    unlisted = not (created or records.has_machines or records.pool.desired == 0)
    return None if unlisted or None in created else False
