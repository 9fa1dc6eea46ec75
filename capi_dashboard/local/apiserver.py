"""A private kube-apiserver on loopback, with its own etcd, RBAC and fresh certificates."""

import base64
import contextlib
import http.client
import json
import ssl
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from capi_dashboard.local.certificates import Authority, signing_key
from capi_dashboard.local.errors import Refused
from capi_dashboard.local.etcd import Etcd
from capi_dashboard.local.process import Process, free_port
from capi_dashboard.local.programs import find_program

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}


class ApiServer:
    """`stop()` and `start()` keep the port, the credentials and the objects."""

    def __init__(self, folder: Path, *, audit: bool, flags: Sequence[str]) -> None:
        self.folder = folder
        self.etcd = Etcd(folder)
        self.authority = Authority()
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.audit_log = folder / "audit.log"
        self.process: Process | None = None
        audit_flags = ["--audit-policy-file=audit-policy.json", f"--audit-log-path={self.audit_log}"]
        self._flags = [*(audit_flags if audit else []), *flags]
        files = {
            "ca.crt": self.authority.certificate,
            "server.pem": b"".join(self.authority.server()),
            "setup.pem": b"".join(self.authority.user("setup", ["system:masters"])),
            "service-accounts.key": signing_key(),
            "audit-policy.json": json.dumps(AUDIT_POLICY).encode(),
        }
        for name, content in files.items():
            (folder / name).write_bytes(content)
        self.kubeconfig = write_kubeconfig(folder / "kubeconfig", {"local": self.access()})

    def access(self, user: str = "admin", groups: Sequence[str] = ("system:masters",)) -> dict[str, Any]:
        """How `user` reaches this server: the cluster and user entries of a kubeconfig."""
        pair = self.authority.user(user, groups)
        return {
            "cluster": {"server": self.url, "certificate-authority-data": _text(self.authority.certificate)},
            "user": {"client-certificate-data": _text(pair.certificate), "client-key-data": _text(pair.key)},
        }

    def start(self) -> None:
        command: list[str | Path] = [
            find_program("kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--tls-cert-file=server.pem",
            "--tls-private-key-file=server.pem",
            "--client-ca-file=ca.crt",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-accounts.key",
            "--service-account-signing-key-file=service-accounts.key",
            "--service-cluster-ip-range=10.96.0.0/24",
            # These two wait for a controller manager, and there is none.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            *self._flags,
        ]
        self.process = Process(command, log=self.folder / "kube-apiserver.log", cwd=self.folder)
        self.process.wait_until(lambda: self.serves("/readyz"))

    def stop(self) -> None:
        if self.process:
            self.process.stop(grace=0)  # An orderly shutdown waits a minute for open watches.

    def request(self, method: str, path: str, body: Any = None, content_type: str = "") -> Any:
        """One request as an administrator, for setting the server up. Returns the answer's JSON, if any."""
        context = ssl.create_default_context(cafile=self.folder / "ca.crt")
        context.load_cert_chain(self.folder / "setup.pem")
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=120)
        content_type = content_type or (
            "application/merge-patch+json" if method == "PATCH" else "application/json"
        )
        with contextlib.closing(connection):
            connection.request(method, path, body and json.dumps(body), {"Content-Type": content_type})
            response = connection.getresponse()
            answer = response.read().decode()
        if response.status >= 300:
            raise Refused(response.status, f"kube-apiserver answered {method} {path} with {answer}")
        return json.loads(answer) if answer.startswith("{") else None

    def serves(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except (OSError, http.client.HTTPException, Refused):
            return False
        return True


@contextlib.contextmanager
def private_api_server(*, audit: bool = False, flags: Sequence[str] = ()) -> Iterator[ApiServer]:
    with tempfile.TemporaryDirectory(prefix="capi-kube-") as folder:
        server = ApiServer(Path(folder), audit=audit, flags=flags)
        try:
            server.etcd.start()
            server.start()
            yield server
        finally:
            server.stop()
            server.etcd.stop()


def write_kubeconfig(path: Path, contexts: Mapping[str, Mapping[str, Any]]) -> Path:
    """Write a context for each `ApiServer.access()`. The first is the current one."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": next(iter(contexts)),
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in contexts],
        "clusters": [{"name": name, "cluster": access["cluster"]} for name, access in contexts.items()],
        "users": [{"name": name, "user": access["user"]} for name, access in contexts.items()],
    }
    path.touch(0o600)
    path.write_text(json.dumps(config, indent=2))
    return path


def _text(pem: bytes) -> str:
    return base64.b64encode(pem).decode()
