"""The shipped files, and the real programs that read them."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import yaml

from tests.sources.senders import running
from tests.support import Daemon

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
TOKEN = "only-for-tests"


def output_of(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def example_settings():
    """The shipped settings file, with its examples switched on."""
    return re.sub(r"(?m)^#(?=\S)", "", (DEPLOY / "loadsel.toml").read_text())


class Guarded(Daemon):
    """A daemon that wants a token."""

    def __init__(self, arguments, folder, token=TOKEN):
        super().__init__([*arguments, "--token", token], folder)
        self._token = token

    def get(self, path):
        return super().get(f"{path}?token={self._token}")

    def post(self, path, body):
        return super().post(f"{path}?token={self._token}", json.dumps(body).encode())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


def shipped_prometheus(program, name, folder, daemons):
    """Runs a shipped configuration, at a quicker pace, with `daemons` in place of the hosts that it names."""
    text = (DEPLOY / "prometheus" / name).read_text()
    hosts = re.compile(r"(loadsel[\w-]*):9480")
    text = hosts.sub(lambda found: daemons[found[1]].url.removeprefix("http://").rstrip("/"), text)
    text = text.replace("/run/secrets", str(folder)).replace("15s", "500ms")
    config = yaml.safe_load(text)
    config["rule_files"] = [str(DEPLOY / "prometheus" / file) for file in config["rule_files"]]
    for queue in config.get("remote_write", []):
        queue["queue_config"] = {"batch_send_deadline": "100ms"}
    (folder / name).write_text(json.dumps(config))
    flags = [f"--config.file={folder / name}", f"--storage.tsdb.path={folder / 'data'}"]
    return running([program("prometheus"), *flags], "/-/ready")


def ask(prometheus, path, **parameters):
    url = f"http://{prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
    with urllib.request.urlopen(url, timeout=30) as response:
        return json.load(response)["data"]
