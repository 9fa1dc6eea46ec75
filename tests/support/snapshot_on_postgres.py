"""Puts a release's SQLite snapshot on PostgreSQL: that release's migrations, then its rows."""

import json
import subprocess
import sys

import psycopg

from tests.support.commands import variables
from tests.support.snapshot import ROOT

MIGRATE = """
import json, sys, django
django.setup()
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
executor = MigrationExecutor(connection)
applied = {tuple(each) for each in json.loads(sys.argv[1])}
whole = executor.migration_plan(executor.loader.graph.leaf_nodes())
executor.migrate([], plan=[step for step in whole if (step[0].app_label, step[0].name) in applied])
"""


def load(sqlite, url, data_dir):
    applied = json.dumps(sqlite.execute("SELECT app, name FROM django_migrations").fetchall())
    environ = variables({"DATABASE_URL": url, "DATA_DIR": data_dir})
    environ["DJANGO_SETTINGS_MODULE"] = "capi_dashboard.settings"
    subprocess.run([sys.executable, "-c", MIGRATE, applied], env=environ, cwd=ROOT, check=True)
    tables = {name for (name,) in sqlite.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    with psycopg.connect(url, options="-c timezone=UTC") as postgres:
        for table in tables - {"django_migrations", "sqlite_sequence"}:
            rows = sqlite.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in rows.description)
            with postgres.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        for table, last in sqlite.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
            postgres.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", (table, last))
