"""Whatever the manual names must exist."""

import re
import tomllib

import click
import pytest

from loadsel.settings import Event
from loadsel_daemon.cli import COMMANDS, loadsel
from loadsel_daemon.config import Config
from loadsel_daemon.http.app import build_app
from loadsel_daemon.service import Service
from tests.manual.pages import PAGES, ROOT, anchors, blocks, commands, prose, spans, words

OTHERS_FLAGS = {"--empty-for", "--host", "--nthreads", "--pool"}  # of other programs that pages mention

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def flags_of(name):
    command = loadsel.get_command(None, name)
    assert command, f"there is no command {name}"
    options = [option for option in command.params if isinstance(option, click.Option)]
    return {"--help", *(flag for option in options for flag in (*option.opts, *option.secondary_opts))}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text))


def table_rows(text):
    return re.findall(r"^\| `(\w+)` \|(.*?)\|(.*)\|$", text, re.MULTILINE)


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@each_page
def test_flags_exist(page):
    in_prose = [words(span) for span in spans(page) if re.match(r"loadsel [a-z]", span)]
    for program, name, *rest in (*commands(page), *in_prose):
        if program == "loadsel" and not name.startswith("-"):
            assert flags_in(" ".join(rest)) <= flags_of(name), name
    alone = flags_in(" ".join(span for span in spans(page) if span.startswith("--")))
    assert not alone - OTHERS_FLAGS - {flag for name in COMMANDS for flag in flags_of(name)}


@each_page
def test_settings_files_load(page):
    for block in blocks(page, "toml"):
        Config.checked(tomllib.loads(block))


def test_settings_and_metrics_have_their_tables_in_one_page():
    def listed_in(pattern):
        return {page.name for page in PAGES if re.search(rf"(?m)^\| `{pattern}\b", page.read_text())}

    assert listed_in("shrink_after") == {"settings.md"}
    assert listed_in("(loadsel_)?pool_desired_servers") == {"metrics.md"}


def test_endpoints_exist_and_are_all_named():
    routes = {(r.method, r.resource.canonical) for r in build_app(Service(Config())).router.routes()}
    paths, named = {path for _, path in routes}, set()
    for page in PAGES:
        for span in spans(page):
            if call := re.match(r"(GET|POST|PUT|DELETE) (/[\w/.]*)", span):
                assert call.groups() in routes, f"{page.name}: {span}"
                named.add(call[2])
            elif path := re.match(r"/(v1/|api/|metrics|write|\w+z\b)[\w/]*", span):
                named.add(path[0])
        named.update(re.findall(r":9480(/[\w/]*)", page.read_text()))
    folders = {name for name in named if name.endswith("/") and any(p.startswith(name) for p in paths)}
    assert not named - paths - folders
    assert not {path for path in paths - named if path.rpartition("/")[0] + "/" not in folders - {"/"}}


def test_every_setting_is_listed_with_its_default():
    page = prose(ROOT / "docs/settings.md")
    events = re.search(r"### Events.*?\n## ", page, re.DOTALL)[0]
    assert [name for name, *_ in table_rows(events)] == list(Event.model_fields)

    rows, defaults = table_rows(page.replace(events, "")), Config().model_dump(mode="json")
    assert sorted(name for name, *_ in rows) == sorted(defaults)
    every_flag = {flag for name in COMMANDS for flag in flags_of(name)}
    for name, shown, meaning in rows:
        default = defaults[name]
        values = default if isinstance(default, list) else [] if default in (None, {}) else [default]
        assert re.findall("`(.*?)`", shown.lower()) == [str(value).lower() for value in values], name
        assert ("File only" in meaning) != (f"--{name.replace('_', '-')}" in every_flag), name
