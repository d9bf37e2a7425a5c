"""The container file, Compose and the systemd unit are checked, and never started."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from loadsel_daemon.config import Config
from tests.deploy.parts import DEPLOY, ROOT, example_settings, output_of

SECRETS = {"LOADSEL_TOKEN": "a-token", "GRAFANA_PASSWORD": "a-password"}


@pytest.fixture
def compose(program):
    def config(*files, secrets=SECRETS):
        flags = [f"--file={DEPLOY / 'compose' / name}" for name in ("compose.yaml", *files)]
        command = [program("docker-compose"), *flags, f"--env-file={os.devnull}", "config", "--format=json"]
        return json.loads(output_of(*command, env=secrets))

    return config


def test_the_example_settings_are_valid():
    assert Config.checked(tomllib.loads(example_settings())).pool("arena").kind == "session"


def test_the_build_context_is_the_package_and_no_more():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = {
        Path(path).parts[0] for path in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    }
    ignored = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert ignored[0] == "*"
    files = {"pyproject.toml", "requirements.lock", "LICENSE", project["project"]["readme"]}
    assert {line[1:] for line in ignored if line.startswith("!")} == packages | files


def test_the_image_sets_real_settings_and_no_way_past_the_token():
    variables = re.findall(r"LOADSEL_(\w+)=(\S+)", (DEPLOY / "Containerfile").read_text())
    config = Config.checked({name.lower(): value for name, value in variables})
    assert (config.address[1], config.state) == (9480, Path("/var/lib/loadsel"))
    assert (config.token, config.allow_anonymous) == (None, False)


def test_compose_publishes_on_loopback_and_mounts_files_that_exist(compose):
    services = compose()["services"]
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
    binds = [
        mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"
    ]
    assert all(Path(mount["source"]).exists() and mount["read_only"] for mount in binds)
    assert services["loadsel"]["read_only"]
    assert Path(*(services["loadsel"]["build"][key] for key in ("context", "dockerfile"))).is_file()

    [provider] = yaml.safe_load((DEPLOY / "grafana/provisioning/dashboards/loadsel.yaml").read_text())[
        "providers"
    ]
    sources = {mount["target"]: Path(mount["source"]) for mount in binds}
    assert sources[provider["options"]["path"]] == DEPLOY / "grafana" / "dashboards"
    [secret] = services["prometheus"]["secrets"]
    assert f"/run/secrets/{secret['source']}" in sources["/etc/prometheus/prometheus.yml"].read_text()


@pytest.mark.parametrize("name", SECRETS)
def test_compose_has_no_default_secret(compose, name):
    with pytest.raises(AssertionError, match=f"{name}.*set it in"):
        compose(secrets=SECRETS | {name: ""})


def test_the_demo_shares_no_volume_with_real_data(compose):
    real, demo = compose(), compose("demo.yaml")
    assert demo["services"]["loadsel"]["command"] == ["demo"]
    assert not {v["name"] for v in real["volumes"].values()} & {v["name"] for v in demo["volumes"].values()}


def test_the_unit_is_valid_and_confined(program, tmp_path):
    unit = tmp_path / "loadsel.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/loadsel/bin/loadsel", sys.executable))  # it must exist
    analyze = program("systemd-analyze")
    # With this flag, a misspelt key is an error and not a warning.
    output_of(analyze, "verify", "--recursive-errors=no", unit, DEPLOY / "systemd" / "loadsel.socket")
    output_of(analyze, "security", "--offline=true", "--threshold=15", unit)
