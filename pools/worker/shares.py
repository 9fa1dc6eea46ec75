"""Which worker should mirror each management cluster. Every worker comes to the same answer by itself."""

from collections.abc import Collection, Mapping


def share_out(holders: Mapping[str, str | None], workers: Collection[str]) -> dict[str, str]:
    """`holders` has the worker with each lease, or None. Shares differ by one at most, and few have to move.

    A lease that no live worker holds, such as a dead one's, is left out until it ends. The answer stays the
    same while the workers carry it out.
    """
    held = {worker: sorted(name for name in holders if holders[name] == worker) for worker in workers}
    even, left_over = divmod(len(holders), len(workers))
    homeless = [name for name, holder in holders.items() if holder is None]
    # Those that have more than an even share already get what is left over.
    larger = sorted(workers, key=lambda worker: (len(held[worker]) <= even, worker))[:left_over]
    owners: dict[str, str] = {}
    vacancies: list[str] = []
    for worker in sorted(workers):
        share = even + (worker in larger)
        owners |= dict.fromkeys(held[worker][:share], worker)
        homeless += held[worker][share:]
        vacancies += [worker] * (share - len(held[worker]))
    return owners | dict(zip(sorted(homeless), vacancies, strict=False))
