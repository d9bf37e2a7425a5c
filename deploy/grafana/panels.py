"""The few kinds of panel and variable that the dashboards are made of."""

from collections.abc import Sequence
from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
SERVER_PAGE = (
    "/d/loadsel-server?${datasource:queryparam}&${__url_time_range}"
    "&var-pool=${__data.fields.pool:percentencode}&var-server=${__value.raw:percentencode}"
)


def page(
    name: str, variables: Sequence[dashboard.QueryVariable], panels: Sequence[Builder[models.Panel]]
) -> models.Dashboard:
    """Panels flow from left to right, over a width of 24."""
    others = dashboard.DashboardLink("loadsel").type(models.DashboardLinkType.DASHBOARDS).tags(["loadsel"])
    # The builder would hide the links in a menu, and has no call to undo that.
    others.build().placement = None  # type: ignore[assignment]
    built = (
        dashboard.Dashboard(f"loadsel: {name}")
        .uid(f"loadsel-{name}")
        .tags(["loadsel"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable in variables:
        built.with_variable(variable)
    for number, panel in enumerate(panels, start=1):
        panel.build().id_val = number
        built.with_panel(panel)
    return built.build()


def choice(label: str, series: str, many: bool = False) -> dashboard.QueryVariable:
    """Grafana escapes a variable of `many` values for =~, and any other for =."""
    variable = (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.NATURAL_ASC)
    )
    if many:
        everything = models.VariableOption(text="All", value="$__all")
        variable.multi(True).include_all(True).all_value(".*").current(everything)
    return variable


def number(title: str, meaning: str, query: str, unit: str = "short", bad: float | None = None) -> stat.Panel:
    """It turns red from `bad` up."""
    steps = [models.Threshold(color="text"), *([] if bad is None else [models.Threshold(bad, "red")])]
    return (
        stat.Panel()
        .title(title)
        .description(meaning)
        .datasource(SOURCE)
        .with_target(_query(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .unit(unit)
        .span(4)
        .height(4)
    )


def chart(title: str, meaning: str, lines: dict[str, str], unit: str = "short") -> timeseries.Panel:
    """`lines` holds queries by legend. Bounds are dashed, and limits are red."""
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(styles.LegendDisplayMode.LIST)
        .placement(styles.LegendPlacement.BOTTOM)
    )
    panel = (
        timeseries.Panel()
        .title(title)
        .description(meaning)
        .datasource(SOURCE)
        .legend(legend)
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .show_points(styles.VisibilityMode.NEVER)
        .unit(unit)
        .min(0)
        .span(12)
        .height(8)
    )
    for letter, (name, query) in zip(ascii_uppercase, lines.items(), strict=False):
        panel.with_target(_query(query, letter).range().legend_format(name))
        if name.startswith("Upper bound"):
            dashed = models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [8, 6]})
            panel.override_by_query(letter, [dashed])
        elif name in ("Capacity", "Limit", "Target"):
            red = models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "red"})
            panel.override_by_query(letter, [red])
    return panel


def bars(title: str, meaning: str, legend: str, query: str) -> bargauge.Panel:
    """A bar for each series, as it is now."""
    return (
        bargauge.Panel()
        .title(title)
        .description(meaning)
        .datasource(SOURCE)
        .with_target(_query(query).instant().legend_format(legend))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(styles.VizOrientation.HORIZONTAL)
        .display_mode(styles.BarGaugeDisplayMode.BASIC)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue"))
        .min(0)
        .span(12)
        .height(8)
    )


def listing(
    title: str,
    meaning: str,
    labels: str,
    columns: dict[str, tuple[str, str]],
    rising: bool = False,
    by: str = "",
) -> table.Panel:
    """A row for each set of `labels`. `columns` holds a query and a unit by heading; the first one sorts,
    unless a label is named in `by`.
    """
    panel = table.Panel().title(title).description(meaning).datasource(SOURCE).span(8).height(8)
    headings = {}
    for letter, (heading, (query, unit)) in zip(ascii_uppercase, columns.items(), strict=False):
        rows = _query(f"max by ({labels}) ({query})", letter).instant().format(PromQueryFormat.TABLE)
        panel.with_target(rows).override_by_name(heading, [models.DynamicConfigValue("unit", unit)])
        headings[f"Value #{letter}" if len(columns) > 1 else "Value"] = heading
    order = {name: place for place, name in enumerate([*labels.split(", "), *headings])}
    tidy = {"excludeByName": {"Time": True}, "indexByName": order, "renameByName": headings}
    for name in sorted(order.keys() & {"server", "source", "destination"}):
        link = models.DynamicConfigValue("links", [{"title": "Show this server", "url": SERVER_PAGE}])
        panel.override_by_name(name, [link])
    return (
        panel.with_transformation(models.DataTransformerConfig("merge", options={}))
        .with_transformation(models.DataTransformerConfig("organize", options=tidy))
        .sort_by([common.TableSortByFieldState().display_name(by or next(iter(columns))).desc(not rising)])
    )


def _query(query: str, letter: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id(letter).expr(query)
