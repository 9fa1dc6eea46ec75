"""A real API server that holds the fleet, and the ways of reading it that the dashboard is compared with."""

import collections
import contextlib
import http.client
import ssl
import subprocess
import time
from urllib.parse import quote

import msgspec

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.programs import cached_program
from tests.benchmarks.dashboard import cpu_seconds
from tests.benchmarks.fleet import clusters
from tests.support.cluster import running_cluster
from tests.support.recordings import is_mirrored

USER = "dashboard"


class Server:
    def __init__(self, cluster, machines, prepare):
        self.cluster = cluster
        self.kubeconfig = write_kubeconfig(
            cluster.server.folder / USER, {"local": cluster.server.access(USER)}
        )
        # Not the one on PATH: a cloud SDK's is a wrapper that starts slowly, which would flatter us.
        self._kubectl = [cached_program("kubectl"), "--kubeconfig", cluster.kubeconfig]
        self._kubectl += ["--cache-dir", cluster.server.folder / "kubectl-cache"]
        self.counts = collections.Counter()
        # As JSON, so that this process's garbage collector never pauses a measurement to walk them.
        self.machines = collections.defaultdict(dict)
        self.infra_machines = {}
        for objects in clusters(machines):
            self._load(prepare(objects))

    def _load(self, objects):
        namespace = objects[0]["metadata"]["namespace"]
        self.cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        self.cluster.load(objects)
        for obj in filter(is_mirrored, objects):
            self.counts[obj["kind"]] += 1
            meta = obj["metadata"]
            if obj["kind"] == "Machine":
                self.machines[meta["ownerReferences"][0]["name"]][meta["name"]] = msgspec.json.encode(obj)
            elif obj["kind"].endswith("Machine"):
                self.infra_machines[meta["name"]] = msgspec.json.encode(obj)

    def connect(self):
        folder = self.cluster.server.folder
        context = ssl.create_default_context(cafile=folder / "ca.crt")
        context.load_cert_chain(folder / "setup.pem")
        return http.client.HTTPSConnection("127.0.0.1", self.cluster.server.port, context=context)

    def wait_until_settled(self):
        """The server fills its own caches from etcd, which would slow whatever was measured first."""
        for kind in self.counts:
            self.cluster.request("GET", self.cluster.path(kind, "default"))

        def idle():
            before = cpu_seconds(self.cluster.server.process.pid)
            time.sleep(1)
            return cpu_seconds(self.cluster.server.process.pid) - before < 0.1

        self.cluster.server.process.wait_until(idle)

    def fetch_everything(self):
        """The least that a cold start must do: in pages of 500, kind after kind, decoded and dropped."""
        with contextlib.closing(self.connect()) as connection:
            for kind, expected in self.counts.items():
                path, token, count = self.cluster.path(kind, None), "", 0
                while token or not count:
                    connection.request("GET", f"{path}?limit=500&continue={quote(token)}")
                    page = msgspec.json.decode(connection.getresponse().read())
                    token, count = page["metadata"].get("continue"), count + len(page["items"])
                assert count == expected, f"Listed {count} of {expected} {kind}"

    def kubectl(self, *arguments):
        assert subprocess.check_output([*self._kubectl, *arguments]).count(b"\n") > 1

    def kubectl_grep(self, text, *arguments):
        with subprocess.Popen([*self._kubectl, *arguments], stdout=subprocess.PIPE) as kubectl:
            subprocess.check_output(["grep", text], stdin=kubectl.stdout)

    @contextlib.contextmanager
    def audited(self):
        """Returns a list that afterwards holds the (verb, path) of each request that the dashboard made."""
        requests, log = [], self.cluster.server.audit_log
        start = log.stat().st_size
        yield requests
        with log.open("rb") as lines:
            lines.seek(start)
            for line in lines:
                if f'"username":"{USER}"'.encode() in line and b'"stage":"RequestReceived"' in line:
                    event = msgspec.json.decode(line)
                    requests.append((event["verb"], event["requestURI"].partition("?")[0]))


@contextlib.contextmanager
def loaded_server(machines, prepare=list):
    with running_cluster(audit=True) as cluster:
        yield Server(cluster, machines, prepare)
