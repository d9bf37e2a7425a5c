"""Settings of the mapping, and the presets that fill them in for known exporters."""

import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from loadsel.settings import Name, Section, Settings

PRESETS = {file.stem: file for file in sorted(Path(__file__).with_name("presets").glob("*.toml"))}


class Rule(Section):
    """What to make of the series whose name and labels match. The first rule that matches decides."""

    match: Name  # a metric's name, in which * stands for any text
    where: dict[str, str] = Field(default_factory=dict)  # patterns for the values of labels
    drop: bool = False
    name: Name | None = None
    kind: Literal["gauge", "counter"] | None = None
    scale: float = 1
    least: float | None = None  # lower values mean that there is no reading
    combine: Literal["sum", "mean", "max"] = "sum"
    server: Name | None = None  # a label, or a template such as "{host}:{port}"
    exclusive: bool = False  # targets that give one name at once are different servers, not copies
    pool: Name | None = None
    zone: Name | None = None
    host_wide: bool = False  # a signal of every server on the machine


class Preset(Section):
    settings: dict[str, Any] = Field(default_factory=dict)  # defaults that the operator may override
    rules: tuple[Rule, ...]


@cache
def load_preset(name: str) -> Preset:
    content = tomllib.loads(PRESETS[name].read_text(encoding="utf-8"))
    shared = content.pop("every_rule", {})
    return Preset.checked(content | {"rules": [shared | rule for rule in content["rules"]]})


def _check_preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"give one of {', '.join(PRESETS)}, not {name!r}")
    return name


class MappingSettings(Settings):
    preset: tuple[Annotated[str, AfterValidator(_check_preset)], ...] = Field(
        (), description=f"The exporter that the metrics come from: {', '.join(PRESETS)}."
    )
    server_label: tuple[Name, ...] = Field(
        (), description="A label that names the server, or a template such as {host}:{port}."
    )
    proxy: tuple[Name, ...] = Field(
        ("proxy*", "velocity*", "bungee*"),
        description="A pattern for the name, pool, role or job of proxies, which are signals and not load.",
    )
    zone_label: Name = "zone"
    replica_label: tuple[Name, ...] = ("instance", "job", "service.instance.id", "*replica*")
    rules: tuple[Rule, ...] = ()

    @cached_property
    def every_rule(self) -> tuple[Rule, ...]:
        return (*self.rules, *(rule for name in self.preset for rule in load_preset(name).rules))

    def preset_settings(self) -> dict[str, Any]:
        """The presets' defaults. One that names a load applies only to that load, and overrides others."""
        found: dict[str, Any] = {}
        for own in (load_preset(name).settings for name in self.preset):
            if "load" not in own:
                found = own | found
            elif "load" not in self.model_fields_set or self.load == own["load"]:
                found |= own
        return found

    def named_metrics(self) -> set[str]:
        """The metrics that the settings mention. They keep their names, and no preset drops them."""
        return {name for pool in self.every_pool for name in (pool.load, pool.queue, *self.counter) if name}

    def limited_metrics(self) -> set[str]:
        """The metrics that have limits. No preset drops them either."""
        return {metric for pool in self.every_pool for metric in pool.limits}
