"""Tells a database that takes no write from one that cannot be reached."""

from django import db

_FULL = "The database's disk is full"
_READ_ONLY = "The database is read-only"
# By SQLite's error name and PostgreSQL's SQLSTATE.
_CAUSES = {
    "SQLITE_FULL": _FULL,
    "SQLITE_READONLY": _READ_ONLY,
    "53100": _FULL,
    "25006": _READ_ONLY,
    "42501": "The dashboard's database account lacks a privilege",
}


def why_unwritable(error: BaseException | None) -> str:
    """Empty for any other fault."""
    cause = error.__cause__ if isinstance(error, db.Error) else None
    code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", "")
    found = next((text for known, text in _CAUSES.items() if str(code).startswith(known)), "")
    return found and f"{found}, so nobody can sign in, no action can run and no history is kept."


def try_database_write() -> None:
    """Raises what a write would, and changes nothing."""
    with db.connection.cursor() as cursor:
        cursor.execute("UPDATE django_migrations SET name = name WHERE app = 'auth'")
