"""One pool's stored rows, and the one filter that every list of machines applies to them."""

import functools
from collections.abc import Iterable, Sequence
from itertools import chain, compress, repeat
from operator import attrgetter, contains
from typing import NamedTuple

import msgspec

from pools.access.selector import LabelSelector
from pools.status.machine_rows import MachineRow, RowBucket

decode_bucket = functools.lru_cache(maxsize=1024)(msgspec.json.Decoder(RowBucket).decode)


class PoolRows(NamedTuple):
    """Of a pool, or of a cluster's Machines that are in no pool."""

    buckets: Sequence[RowBucket]
    live: bool

    def matching(self, q: str = "", selector: LabelSelector | None = None) -> list[MachineRow]:
        """By name. Every word of `q` must appear."""
        words = q.lower().split()
        # An instance has no page of its own, so a link to the one that ends in /1 must not also show /10.
        if (
            words
            and self._has_instances
            and (exact := self._having([f" {each} " for each in words], selector))
        ):
            return exact
        return self._having(words, selector)

    @property
    def _has_instances(self) -> bool:
        return any(not each.packed[0].uid for each in self.buckets if each.packed)

    def _having(self, texts: list[str], selector: LabelSelector | None) -> list[MachineRow]:
        found = [self._of_bucket(each, texts, selector) for each in self.buckets]
        return list(found[0]) if len(found) == 1 else sorted(chain(*found), key=attrgetter("name"))

    def _of_bucket(
        self, bucket: RowBucket, texts: list[str], selector: LabelSelector | None
    ) -> Iterable[MachineRow]:
        rows = bucket.rows if self.live else bucket.last_seen
        masks = [map(contains, bucket.texts, repeat(text)) for text in texts]
        if selector:
            taken = {id(labels) for labels in bucket.label_sets if selector.matches(labels)}
            if not taken:
                return ()
            if len(taken) < len(bucket.label_sets):
                masks.append(map(taken.__contains__, map(id, map(attrgetter("labels"), rows))))
        return compress(rows, map(all, zip(*masks, strict=True))) if masks else rows
