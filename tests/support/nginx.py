"""A real nginx, with the block that docs/deployment.md gives."""

import contextlib
import getpass
import re
from pathlib import Path

from capi_dashboard.local.process import Process
from capi_dashboard.local.programs import find_program
from tests.support.commands import Caller

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"


@contextlib.contextmanager
def running_nginx(folder, port, upstream_port, extra=""):
    block = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; user {getpass.getuser()}; pid {folder}/nginx.pid; error_log stderr;
        events {{}}
        http {{
            access_log off;
            {" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)}
            server {{ listen 127.0.0.1:{port}; {extra} {block.replace(":8000", f":{upstream_port}")} }}
        }}""")
    command = [find_program("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    process = Process(command, log=folder / "nginx.log")
    try:
        process.wait_until(lambda: Caller(f"http://127.0.0.1:{port}").status("/capi/healthz") == 200)
        yield process
    finally:
        process.stop()
