"""The chart as it is rendered. `make test-real` installs it."""

import base64
import tomllib

import pytest
import yaml

from tests.deploy.parts import DEPLOY, example_settings, output_of

CHART = DEPLOY / "helm" / "loadsel"
IMAGE = "--set=image.repository=mine/loadsel"


@pytest.fixture
def render(program):
    def render(*flags, release="eu"):
        text = output_of(program("helm"), "template", release, CHART, "--namespace=games", *flags)
        return {document["kind"]: document for document in yaml.safe_load_all(text) if document}

    return render


def pod_of(chart):
    return chart["Deployment"]["spec"]["template"]


def token_source(chart, name="LOADSEL_TOKEN"):
    variables = {variable["name"]: variable for variable in pod_of(chart)["spec"]["containers"][0]["env"]}
    return variables[name]["valueFrom"]["secretKeyRef"]


def test_the_chart_passes_lint(program):
    output_of(program("helm"), "lint", "--strict", CHART, IMAGE, "--set=serviceMonitor.enabled=true")


def test_the_pod_is_confined_and_its_parts_refer_to_each_other(render):
    chart = render(IMAGE, "--set=serviceMonitor.enabled=true", "--set=serviceMonitor.labels.release=watch")
    pod, service, monitor = pod_of(chart), chart["Service"], chart["ServiceMonitor"]
    [container], volumes = pod["spec"]["containers"], {v["name"]: v for v in pod["spec"]["volumes"]}
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    assert container["image"] == f"mine/loadsel:{version}"
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert f"USER {pod['spec']['securityContext']['runAsUser']}:" in (DEPLOY / "Containerfile").read_text()
    assert {mount["name"] for mount in container["volumeMounts"]} == volumes.keys()

    assert {document["metadata"]["name"] for document in chart.values()} == {"loadsel-eu"}
    assert volumes["state"]["persistentVolumeClaim"]["claimName"] == "loadsel-eu"
    assert volumes["settings"]["configMap"]["name"] == "loadsel-eu"
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["metadata"]["labels"]["release"] == "watch"
    credentials = monitor["spec"]["endpoints"][0]["authorization"]["credentials"]
    assert credentials == token_source(chart) == {"name": "loadsel-eu", "key": "token"}


def test_each_install_has_two_tokens_of_its_own(render):
    tokens = {
        base64.b64decode(chart["Secret"]["data"][token_source(chart, name)["key"]])
        for chart in (render(IMAGE), render(IMAGE))
        for name in ("LOADSEL_TOKEN", "LOADSEL_SCALER_TOKEN")
    }
    assert list(map(len, tokens)) == [32] * 4


def test_an_existing_secret_and_claim_are_used(render):
    flags = ["--set=token.existingSecret=kept", "--set=persistence.existingClaim=disk"]
    chart = render(IMAGE, *flags, release="loadsel")
    assert chart.keys() == {"ConfigMap", "Service", "Deployment"}
    assert chart["Service"]["metadata"]["name"] == "loadsel"
    assert token_source(chart)["name"] == "kept"
    assert {"name": "state", "persistentVolumeClaim": {"claimName": "disk"}} in pod_of(chart)["spec"][
        "volumes"
    ]


def test_settings_arrive_as_written_and_restart_the_pod(render, tmp_path):
    text = example_settings() + "\n# {{ .Release.Name }} \\ ü\n"
    (tmp_path / "loadsel.toml").write_text(text)
    chart = render(IMAGE, f"--set-file=settings={tmp_path / 'loadsel.toml'}")
    assert chart["ConfigMap"]["data"]["loadsel.toml"] == text
    assert pod_of(chart)["metadata"]["annotations"] != pod_of(render(IMAGE))["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("flags", "complaint"), [([], "image.repository: build"), ([IMAGE, "--set=replicas=2"], "replicas")]
)
def test_mistakes_are_named(render, flags, complaint):
    with pytest.raises(AssertionError, match=complaint):
        render(*flags)
