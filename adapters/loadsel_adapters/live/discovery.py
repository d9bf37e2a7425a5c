"""Targets from files in Prometheus's file_sd format, JSON or YAML."""

import glob
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from loadsel_adapters.live.settings import Target, checked_url, target_at

log = logging.getLogger("loadsel")


class TargetFiles:
    """A file that cannot be read, as when it is half written, keeps the targets that it had."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._known: dict[str, tuple[bytes, list[Target]]] = {}
        self.problems: dict[str, str] = {}

    def targets(self) -> list[Target]:
        known, problems = {}, {}
        for pattern in self._patterns:
            paths = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
            if not paths:
                problems[pattern] = "no file matches this"
            for path in paths:
                known[path] = self._known.get(path, (b"[]", []))
                try:
                    if (content := Path(path).read_bytes()) != known[path][0]:
                        known[path] = content, _parse(content, path)
                except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
                    problems[path] = 'this cannot be read; give a list such as [{"targets": ["HOST:PORT"]}]'
        for path in problems.keys() - self.problems.keys():
            log.warning("file_sd: %s: %s", path, problems[path])
        self._known, self.problems = known, problems
        return [target for _, targets in known.values() for target in targets]


def _parse(content: bytes, path: str) -> list[Target]:
    targets = []
    for group in json.loads(content) if path.lower().endswith(".json") else _yaml(content):
        labels = {str(label): str(value) for label, value in (group.get("labels") or {}).items()}
        scheme, page = labels.get("__scheme__", "http"), labels.get("__metrics_path__", "/metrics")
        query = urlencode(
            {k.removeprefix("__param_"): v for k, v in labels.items() if k.startswith("__param_")}
        )
        public = {label: value for label, value in labels.items() if not label.startswith("__")}
        if isinstance(addresses := group["targets"] or [], str):
            addresses = [addresses]
        targets += [
            target_at(checked_url(f"{scheme}://{at}{page}?{query}".rstrip("?")), public) for at in addresses
        ]
    return targets


def _yaml(content: bytes) -> Any:
    import yaml

    try:
        return yaml.load(content, yaml.BaseLoader)  # all text, so that a pool named `no` or `007` stays so
    except yaml.YAMLError:
        raise ValueError("not YAML") from None
