"""etcd, the API server and the controller manager. There is no node, so tests say what pods are doing."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from tests.deploy.parts import output_of
from tests.real.processes import background, free_ports
from tests.support import eventually

GATES = "--feature-gates=HPAConfigurableTolerance=true"
CONTROLLERS = "deployment,replicaset,horizontalpodautoscaling,serviceaccount,garbagecollector,pvc-protection"


class Cluster:
    """Every client gets a configuration of the test's and no other, so it can reach no other cluster."""

    def __init__(self, folder, url, namespace="default"):
        self.folder, self.url, self.namespace = folder, url, namespace
        self.key, self.certificate = folder / "key.pem", folder / "certificate.pem"

    def environment(self, user="admin"):
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder), "KUBECONFIG": str(self.folder / user)}

    def add_user(self, user, token):
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        (self.folder / user).write_text(json.dumps(config))

    def run(self, program, *arguments, **options):
        return output_of(
            program, f"--namespace={self.namespace}", *arguments, env=self.environment(), **options
        )

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def apply(self, *objects):
        self.kubectl("apply", "--filename=-", input="\n".join(map(json.dumps, objects)))

    def replicas(self, name):
        return self.get("deployment", name)["spec"]["replicas"]

    def pods(self, *selection):
        return {pod["metadata"]["name"]: pod for pod in self.get("pods", *selection)["items"]}

    def report_running(self, pod, ready=True):
        """As a kubelet would."""
        container = {"name": "game", "image": "game", "ready": ready, "state": {"running": {}}}
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [container],
        }
        self.kubectl("patch", "pod", pod, "--subresource=status", "--patch", json.dumps({"status": status}))

    def is_ready(self):
        asked = subprocess.run(
            ["kubectl", "get", "--raw=/readyz"], env=self.environment(), capture_output=True
        )
        return asked.returncode == 0


def game_deployment(name, replicas):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "game", "image": "game"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


@contextmanager
def control_plane(folder):
    api_port, etcd_port, peer_port = free_ports(3)
    cluster, token = Cluster(folder, f"https://127.0.0.1:{api_port}"), secrets.token_hex(16)
    output_of(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", cluster.key, "-out", cluster.certificate),
    )
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster.add_user("admin", token)
    etcd, peer = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{peer_port}"

    with ExitStack() as stack:

        def start(program, *flags):
            log = folder / f"{program}.log"
            return stack.enter_context(background([program, *flags], log, env=cluster.environment())), log

        start(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        api_server, log = start(
            "kube-apiserver",
            GATES,
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # the others refuse a loopback address
            f"--secure-port={api_port}",
            f"--tls-cert-file={cluster.certificate}",
            f"--tls-private-key-file={cluster.key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={cluster.url}",
            f"--service-account-key-file={cluster.key}",
            f"--service-account-signing-key-file={cluster.key}",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        eventually(lambda: api_server.poll() is not None or cluster.is_ready())
        assert api_server.poll() is None, log.read_text()
        start(
            "kube-controller-manager",
            GATES,
            f"--kubeconfig={folder / 'admin'}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--controllers={CONTROLLERS}",
            "--horizontal-pod-autoscaler-sync-period=1s",
        )
        yield cluster
