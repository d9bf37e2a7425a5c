"""The chart on a real API server. No image is run: the daemon is started here, as its pod describes."""

import base64
import urllib.error

import pytest

from tests.deploy.parts import DEPLOY
from tests.support import eventually


def helm(cluster, verb, settings):
    values = ["--set=image.repository=mine/loadsel", f"--set-string=settings={settings}"]
    cluster.run("helm", verb, "loadsel", DEPLOY / "helm" / "loadsel", *values)


def only_pod(cluster, other_than=None):
    def find():
        pods = list(cluster.pods().values())
        return len(pods) == 1 and pods[0]["metadata"]["name"] != other_than and pods[0]

    return eventually(find)


def tokens(cluster):
    return {
        key: base64.b64decode(text).decode() for key, text in cluster.get("secret", "loadsel")["data"].items()
    }


def test_a_release_is_installed_upgraded_and_removed(cluster):
    cluster.kubectl("label", "namespace", cluster.namespace, "pod-security.kubernetes.io/enforce=restricted")
    helm(cluster, "install", "capacity = 100")
    first, first_tokens = only_pod(cluster), tokens(cluster)

    helm(cluster, "upgrade", "capacity = 200")
    only_pod(cluster, other_than=first["metadata"]["name"])
    assert cluster.get("configmap", "loadsel")["data"] == {"loadsel.toml": "capacity = 200"}
    assert tokens(cluster) == first_tokens

    claim = cluster.get("pvc", "loadsel")["metadata"]["uid"]
    cluster.run("helm", "uninstall", "loadsel")
    eventually(lambda: not cluster.pods())
    helm(cluster, "install", "capacity = 200")
    kept = cluster.get("pvc", "loadsel")["metadata"]
    assert kept["uid"] == claim
    assert "deletionTimestamp" not in kept


def test_a_daemon_with_the_pods_settings_passes_its_probes(cluster, start_daemon, monkeypatch, tmp_path):
    helm(cluster, "install", "capacity = 100")
    [container], secret = only_pod(cluster)["spec"]["containers"], tokens(cluster)
    (tmp_path / "loadsel.toml").write_text(cluster.get("configmap", "loadsel")["data"]["loadsel.toml"])
    for variable in container["env"]:
        value = variable.get("value") or secret[variable["valueFrom"]["secretKeyRef"]["key"]]
        monkeypatch.setenv(variable["name"], value.replace("/etc/loadsel", str(tmp_path)))
    daemon = start_daemon("run", "--step=1s", "--horizon=5s")

    daemon.post(f"/v1/samples?token={secret['token']}", b'{"server": "a", "players": 150}')
    eventually(lambda: daemon.json(f"/v1/actions?token={secret['token']}")["pools"])
    assert daemon.json(f"/v1/size?token={secret['scaler-token']}")["at_least"] >= 2
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert daemon.get(container[probe]["httpGet"]["path"])
    with pytest.raises(urllib.error.HTTPError, match="401"):
        daemon.get(f"/v1/actions?token={secret['scaler-token']}")
