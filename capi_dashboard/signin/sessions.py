"""Django's sessions in SQL, with a cheaper read."""

from typing import Any

from django.contrib.sessions.backends import db

from pools.access.plain_sql import session_data


class SessionStore(db.SessionStore):
    """The class's name is part of every session's signature."""

    def load(self) -> dict[str, Any]:
        data = session_data(self.session_key)
        # Django's own also forgets the key of a session that has ended.
        return super().load() if data is None else self.decode(data)
