"""The SQL condition that a row is about one of some Clusters, and not about another that had its name."""

from collections.abc import Sequence
from typing import Any

from django.db.models import BooleanField, Expression, F, Func, Q

from pools.access.known_clusters import ClusterSet

# For up to this many, reading each one's rows by an index is quicker than reading the table in order.
MOST_LOOKED_UP = 200


def of_clusters(clusters: ClusterSet, began: str) -> Q:
    """For a model with `management`, `namespace` and `cluster`. `began` is the field that dates a row."""
    columns = {"name": "cluster", "management": "management", "namespace": "namespace"}
    return _condition(clusters, columns, F(began), "since")


def in_history_of(clusters: ClusterSet, time: F | Expression, *, may_be_an_end: bool) -> Q:
    """For history's models, which have `cluster_id`."""
    since = "clear_since" if may_be_an_end else "since"
    return _condition(clusters, {"history_id": "cluster_id"}, time, since)


def _condition(clusters: ClusterSet, columns: dict[str, str], time: F | Expression, since: str) -> Q:
    if not clusters:
        return Q(pk__in=[])
    return Q(_OfClusters(clusters, tuple(columns), since, time, *map(F, columns.values())))


class _OfClusters(Func):
    """As `Exists` would write it, in a tenth of the time. A page can make twenty such queries."""

    output_field = BooleanField()

    def __init__(self, clusters: ClusterSet, columns: Sequence[str], since: str, *fields: Any) -> None:
        super().__init__(*fields)
        self._clusters, self._columns, self._since = clusters, columns, since

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **options: Any) -> Any:
        (time, values), *own = map(compiler.compile, self.get_source_expressions())
        columns, keys = self._columns, self._clusters.joined_keys
        # As one parameter, since a thousand would take longer to pass than the query takes to run.
        if connection.vendor == "postgresql":
            among, keys = "= ANY(%s::bigint[])", f"{{{keys}}}"
        else:
            among, keys = "IN (SELECT value FROM json_each(%s))", f"[{keys}]"
        same = " AND ".join(f"known.{column} = {sql}" for column, (sql, _) in zip(columns, own, strict=True))
        # The addition keeps SQLite from trying each of the keys in turn.
        sql = (
            f"EXISTS (SELECT 1 FROM access_knowncluster known WHERE {same} AND known.id + 0 {among}"
            f" AND known.{self._since} <= {time} AND (known.until IS NULL OR {time} < known.until))"
        )
        if len(self._clusters) > MOST_LOOKED_UP:
            return sql, [keys, *values, *values]
        indexed = f"{own[0][0]} IN (SELECT {columns[0]} FROM access_knowncluster WHERE id {among})"
        return f"({sql} AND {indexed})", [keys, *values, *values, keys]
