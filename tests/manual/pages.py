"""The README and the manual, taken apart."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [text for kind, text in _FENCED.findall(page.read_text()) if kind == language]


def prose(page):
    return _FENCED.sub("", page.read_text())


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def commands(page):
    """The words of each `loadsel` and `curl` in a block of code, up to any pipe or redirection."""
    text = page.read_text().replace("\\\n", " ")
    code = [block for _, block in _FENCED.findall(text)] + re.findall(r"^    .*", _FENCED.sub("", text), re.M)
    lines = re.findall(r"^ *(?:\$ )?((?:loadsel|curl) .*)", "\n".join(code), re.MULTILINE)
    return [words(line) for line in lines]


def words(line):
    split = shlex.split(line, comments=True)
    return split[: next((at for at, word in enumerate(split) if word in ("|", ">", "&", "&&")), None)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
