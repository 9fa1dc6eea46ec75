import shlex
import sys
from argparse import Namespace

from capi_dashboard.terminal.client import DashboardClient
from capi_dashboard.terminal.exits import ExitCode, TerminalError, exit_codes


@exit_codes()
def run(arguments: Namespace) -> None:
    try:
        from capi_dashboard.assistant.server import serve
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "mcp":
            raise
        raise TerminalError(
            "This command needs version 2 of the MCP SDK, which is an optional extra. In the dashboard's "
            f"source folder, run: {shlex.quote(sys.executable)} -m pip install '.[mcp]'",
            ExitCode.USAGE,
        ) from None
    serve(DashboardClient.from_environment())
