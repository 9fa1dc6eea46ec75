"""Who is to be told of what."""

from typing import NamedTuple


class Route(NamedTuple):
    name: str
    team: str = ""
    namespace: str = ""
    level: str = "degraded"

    def covers(self, pool):
        return self.team in ("", pool.team) and self.namespace in ("", pool.namespace)

    def entry(self):
        """As the routes file has it. Nothing is sent to the URL: the story reads the outbox."""
        entry = {"name": self.name, "json": "http://127.0.0.1/unused", "events": ["problem"]}
        filters = {
            "selector": self.team and f"team={self.team}",
            "namespaces": self.namespace and [self.namespace],
            "level": self.level == "failed" and self.level,
        }
        return entry | {key: value for key, value in filters.items() if value}


ROUTES = (
    Route("fleet"),
    Route("ml-team", team="ml"),
    Route("shop-namespace", namespace="shop"),
    Route("pager", level="failed"),
)
