"""The KEDA example under the real HorizontalPodAutoscaler, with sizes from a real daemon.

KEDA itself is not run. In its place the test makes the autoscaler that KEDA would, and serves its metrics.
"""

import json
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.deploy.test_scalers import example, path_of
from tests.real.control_plane import game_deployment
from tests.real.processes import QUICK
from tests.real.reports import notes_of, plan_of, reporting, set_floor
from tests.support import eventually

GROUP, VERSION = "external.metrics.k8s.io", "v1beta1"
_, SCALED = example("keda.yaml")
TRIGGERS = {f"trigger-{number}": trigger["metadata"] for number, trigger in enumerate(SCALED["triggers"])}
BEHAVIOR = SCALED["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]
SIX_ROUNDS = 6  # seconds, for the autoscaler to do what it should not


def autoscaler(name, behavior):
    def metric(name, trigger):
        target = {"type": "AverageValue", "averageValue": trigger["targetValue"]}
        return {"type": "External", "external": {"metric": {"name": name}, "target": target}}

    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": SCALED["minReplicaCount"],
        "maxReplicas": SCALED["maxReplicaCount"],
        "behavior": behavior,
        "metrics": [metric(*trigger) for trigger in TRIGGERS.items()],
    }
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def metrics_answer(daemon, path):
    """A trigger that finds no number is an error, as it is in KEDA."""
    version = {"apiVersion": f"{GROUP}/{VERSION}"}
    if path == f"/apis/{GROUP}/{VERSION}":
        return 200, {"kind": "APIResourceList", "groupVersion": version["apiVersion"], "resources": []}
    if not (trigger := TRIGGERS.get(name := path.rpartition("/")[2])):
        return 404, {}
    with suppress(OSError):
        if (value := daemon.json(path_of(trigger["url"]))[trigger["valueLocation"]]) is not None:
            items = [{"metricName": name, "value": str(value)}]
            return 200, version | {"kind": "ExternalMetricValueList", "items": items}
    return 500, {}


@contextmanager
def external_metrics(cluster, daemon):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = metrics_answer(daemon, urlsplit(self.path).path)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.certificate, cluster.key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cluster.kubectl("create", "service", "externalname", "metrics", "--external-name=localhost")
        service = {"namespace": cluster.namespace, "name": "metrics", "port": server.server_port}
        spec = {"group": GROUP, "version": VERSION, "service": service, "insecureSkipTLSVerify": True}
        api = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
        priorities = {"groupPriorityMinimum": 100, "versionPriority": 100}
        cluster.apply(api | {"metadata": {"name": f"{VERSION}.{GROUP}"}, "spec": spec | priorities})
        try:
            cluster.kubectl("wait", "--for=condition=Available", f"apiservice/{VERSION}.{GROUP}")
            yield
        finally:
            cluster.kubectl("delete", "hpa", "--all")
            cluster.kubectl("delete", "apiservice", f"{VERSION}.{GROUP}")
            server.shutdown()


@pytest.fixture
def daemon(cluster, start_daemon):
    daemon = start_daemon("run", *QUICK, "--capacity=100", "--totals", "--shrink-after=5s")
    with external_metrics(cluster, daemon):
        yield daemon


def test_small_changes_are_followed_and_nothing_shrinks_without_advice(cluster, daemon):
    def replicas():
        return [cluster.replicas(name) for name in ("lobby", "tolerant")]

    # `tolerant` shows that the example's tolerances are what makes the difference.
    default_tolerance = {way: rules | {"tolerance": None} for way, rules in BEHAVIOR.items()}
    cluster.apply(game_deployment("lobby", 40), game_deployment("tolerant", 40))
    with reporting(daemon, "lobby", {"all": 50}):
        eventually(lambda: plan_of(daemon, "lobby")["desired"])
        set_floor(daemon, "lobby", 40)
        eventually(lambda: plan_of(daemon, "lobby")["desired"] == 40 and not notes_of(daemon, "lobby"))
        cluster.apply(autoscaler("lobby", BEHAVIOR), autoscaler("tolerant", default_tolerance))
        for size in (43, 37):
            set_floor(daemon, "lobby", size)
            eventually(lambda size=size: cluster.replicas("lobby") == size)
            time.sleep(SIX_ROUNDS)
            assert replicas() == [size, 40]

    eventually(lambda: "blind" in notes_of(daemon, "lobby"))
    cluster.kubectl("scale", "deployment", "lobby", "--replicas=50")
    time.sleep(SIX_ROUNDS)
    assert cluster.replicas("lobby") == 50
    set_floor(daemon, "lobby", 52)
    eventually(lambda: cluster.replicas("lobby") == 52)

    daemon.stop()
    time.sleep(SIX_ROUNDS)
    assert cluster.replicas("lobby") == 52
