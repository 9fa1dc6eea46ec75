"""Each kind of database, with a way to take it away for a while."""

import contextlib
import sqlite3

import psycopg
import pytest

from tests.support.postgres import private_postgres


class Sqlite:
    def __init__(self, folder):
        self.file, self.settings = folder / "data" / "dashboard.sqlite3", {}

    def connect(self):
        return sqlite3.connect(self.file, isolation_level=None, timeout=20)

    @contextlib.contextmanager
    def away(self):
        with contextlib.closing(self.connect()) as holder:
            holder.execute("BEGIN IMMEDIATE")
            yield


class Postgresql:
    def __init__(self, server):
        self.server, self.settings = server, {"DATABASE_URL": server.url}

    def connect(self):
        return psycopg.connect(self.server.url)

    @contextlib.contextmanager
    def away(self):
        self.server.stop()
        yield
        self.server.start()


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def database(request, tmp_path):
    if request.param == "SQLite":
        yield Sqlite(tmp_path)
    else:
        with private_postgres() as server:
            yield Postgresql(server)
