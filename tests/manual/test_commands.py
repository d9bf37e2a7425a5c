"""Runs the manual's commands on simulated recordings. Those that would reach another host are left out."""

import contextlib
import re
import shutil
import subprocess

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from loadsel.simulation import SimulatedFleet
from loadsel.times import HOUR, MINUTE
from loadsel_daemon.cli import loadsel
from tests.manual.pages import PAGES, ROOT, blocks, commands
from tests.support import MONDAY, eventually
from tests.test_calendar import EXPORT

REACHES_OUT = re.compile(r"://|\$|--(prometheus|scrape|file-sd|a2s|minecraft|bedrock|cluster|listen|state)\b")
OWN_DAEMON = re.compile(r"(?:http://)?(?:127\.0\.0\.1|localhost):9480(/\S*)")
CURL_FLAGS = ("-d", "--data-binary", "-o", "-X", "-H")  # each takes a value
FIRST_HOUR = ROOT / "docs/first-hour.md"


def documented(*names):
    """Each distinct local command of these names."""
    found = {
        " ".join(words): words[1:] for page in PAGES for words in commands(page) if words[0] == "loadsel"
    }
    return [
        pytest.param(arguments, id=line)
        for line, arguments in found.items()
        if arguments[0] in names and not REACHES_OUT.search(line)
    ]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    rows = SimulatedFleet(MONDAY, servers=4).run(MONDAY + 3 * HOUR, 5 * MINUTE)
    for name in ("trace", "week", "history"):
        pq.write_table(rows, folder / f"{name}.parquet")
    (folder / "exports").mkdir()
    for name in ("export", "exports/monday"):
        pyarrow.csv.write_csv(rows, folder / f"{name}.csv")
    pyarrow.csv.write_csv(rows.drop_columns(["server", "pool"]), folder / "server.csv")
    (folder / "loadsel.toml").write_text(blocks(FIRST_HOUR, "toml")[0])
    (folder / "live.ics").write_bytes(EXPORT)
    return folder


@pytest.fixture
def folder(recordings, tmp_path):
    shutil.copytree(recordings, tmp_path, dirs_exist_ok=True)
    with contextlib.chdir(tmp_path):
        yield tmp_path


@pytest.mark.parametrize("arguments", documented("replay", "plan", "convert", "select"))
def test_a_command_on_files_succeeds(arguments, folder):
    done = CliRunner().invoke(loadsel, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    if "--out" in arguments:
        assert (folder / arguments[arguments.index("--out") + 1] / "report.html").exists()


@pytest.mark.parametrize("arguments", documented("run"))
def test_a_daemon_starts(arguments, folder, start_daemon):
    assert b"Waiting for readings" in start_daemon(*arguments).get("/")


def local_curl(arguments, url):
    """The arguments aimed at the test's daemon, or None unless that is all that they address."""
    aimed, rest = [], iter(arguments)
    for word in rest:
        if word in CURL_FLAGS:
            aimed += [word, next(rest)]
        elif address := OWN_DAEMON.fullmatch(word):
            aimed.append(url + address[1])
        elif word != "-s":
            return None
    return aimed


def test_every_curl_is_answered(folder, start_daemon, program):
    daemon = start_daemon("run", "--config", "loadsel.toml")

    def curl_all(page):
        lines = [local_curl(arguments, daemon.url) for name, *arguments in commands(page) if name == "curl"]
        for arguments in filter(None, lines):
            command = [program("curl"), "--noproxy", "*", "--silent", "--fail-with-body", *arguments]
            done = subprocess.run(command, capture_output=True, text=True, timeout=60)
            assert done.returncode == 0, f"{page.name}: {arguments}: {done.stdout}"
        return sum(map(bool, lines))

    assert curl_all(FIRST_HOUR) == 3
    assert eventually(lambda: daemon.json("/v1/actions")["pools"].get("eu"))["admission"] == {"eu-1": 1}
    assert sum(map(curl_all, PAGES)) > 3
