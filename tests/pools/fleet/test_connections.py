import pytest

from capi_dashboard.local.apiserver import write_kubeconfig
from pools.fleet import connections
from topology.kube.errors import Unreachable


def access(port):
    return {"cluster": {"server": f"https://127.0.0.1:{port}"}, "user": {}}


def test_switching_the_current_context_does_not_move_a_running_dashboard(settings, tmp_path):
    settings.KUBECONFIG = write_kubeconfig(tmp_path / "config", {"east": access(1), "west": access(2)})
    assert connections.management_names() == ["east"]

    write_kubeconfig(settings.KUBECONFIG, {"west": access(2), "east": access(1)})

    assert connections.management_names() == ["east"]
    assert connections.client_for("east").connection.reread().server == "https://127.0.0.1:1"


def test_a_broken_context_affects_only_itself_and_can_be_mended(settings, tmp_path):
    settings.KUBECONFIG = write_kubeconfig(tmp_path / "config", {"east": access(1)})
    settings.CONTEXTS = ["east", "prod=west"]
    assert connections.management_names() == ["east", "prod"]
    with pytest.raises(Unreachable, match="no context 'west'"):
        connections.client_for("prod")

    write_kubeconfig(settings.KUBECONFIG, {"east": access(1), "west": access(2)})
    assert connections.client_for("prod").connection.server == "https://127.0.0.1:2"
