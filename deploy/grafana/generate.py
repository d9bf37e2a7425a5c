"""The dashboards. After a change, run `python -m deploy.grafana.generate` to write their JSON."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.panels import bars, chart, choice, listing, number, page

FOLDER = Path(__file__).with_name("dashboards")
BOUNDS = ("median", "upper")


def fleet() -> Dashboard:
    pools = 'pool=~"$pool"'
    load, limit = f"loadsel_load{{{pools}}}", f"loadsel_load_limit{{{pools}}}"
    have, want = f"loadsel_pool_servers{{{pools}}}", f"loadsel_pool_desired_servers{{{pools}}}"
    breach = f"loadsel_time_to_breach_seconds{{{pools}}}"
    upper = f'loadsel_forecast_load{{{pools}, horizon="$horizon", bound="upper"}}'
    pool_median, pool_upper = (
        f'loadsel_pool_forecast_load{{{pools}, horizon="$horizon", bound="{bound}"}}' for bound in BOUNDS
    )
    # A session pool has a forecast and no loadsel_load, so it stays out of sums that stand beside load.
    total = "sum({} and on (pool) loadsel_load)".format
    variables = [
        choice("pool", "loadsel_pool_forecast_load", many=True),
        choice("horizon", 'loadsel_forecast_serving{method="model"}'),
    ]
    panels = [
        number("Load", "The latest readings, queues included.", f"sum({load})"),
        number("In $horizon", "The sum of the pools' median forecasts.", total(pool_median)),
        number("Servers", "Booting ones included, draining ones not.", f"sum({have})"),
        number("Servers advised", "The sum of the pools' sizes.", f"sum({want})"),
        number(
            "Servers at risk",
            "At a limit, or forecast to reach one.",
            f"count(count by (pool, server) ({breach})) or vector(0)",
            bad=1,
        ),
        number(
            "Blind pools",
            "Over half of their load is on silent servers.",
            f"sum(loadsel_pool_blind{{{pools}}})",
            bad=1,
        ),
        chart(
            "Load, bound and capacity",
            "A forecast is drawn when it was made. Pools' bounds are added up. Session pools are left out.",
            {
                "Load": f"sum({load})",
                "Forecast for $horizon later": total(pool_median),
                "Upper bound for $horizon later": total(pool_upper),
                "Capacity": f"sum({limit})",
            },
        ).span(8),
        chart(
            "Load and forecast by pool",
            "A forecast is drawn when it was made. A session pool's load is its allocated servers.",
            {
                "{{pool}}": f"max by (pool) (loadsel_pool_load{{{pools}}})",
                "{{pool}}, $horizon later": f"max by (pool) ({pool_median})",
            },
        ).span(8),
        chart(
            "Servers by pool",
            "How many each pool has, and how many it should have.",
            {"{{pool}} has": f"max by (pool) ({have})", "{{pool}} advised": f"max by (pool) ({want})"},
        ).span(8),
        listing(
            "Now: scale",
            "Pools that are not at their advised size. A negative change stops servers.",
            "pool",
            {"Change": (f"{want} - {have} != 0", "none"), "To": (f"{want} != {have}", "none")},
        ),
        listing(
            "Now: move",
            "Only in pools with the setting `moves`.",
            "pool, source, destination",
            {"Players": (f"loadsel_recommended_move_players{{{pools}}}", "none")},
        ),
        listing(
            "Now: drain",
            "Only in pools with the setting `drains`.",
            "pool, server",
            {"Load": (f"{load} and loadsel_recommended_drain == 1", "none")},
            rising=True,
        ),
        listing(
            "Limits ahead",
            "The 50 soonest. 0 is a breach that has begun.",
            "pool, server, metric",
            {"Within": (f"bottomk(50, {breach})", "s")},
            rising=True,
        ),
        listing(
            "Fullest in $horizon",
            "The 50 highest upper bounds, as a share of the server's limit.",
            "pool, server",
            {"Bound": (f"topk(50, {upper} / ignoring (horizon, bound) ({limit} > 0))", "percentunit")},
        ),
        listing(
            "Notes",
            "Why a plan does less than it might. docs/advice.md explains each reason.",
            "pool, reason",
            {"Count": (f"loadsel_pool_notes{{{pools}}}", "none")},
        ),
        bars(
            "The week ahead",
            "The most servers that each pool needs on each day, by its own clock.",
            "{{day}} {{pool}}",
            f"max by (day, pool) (loadsel_plan_servers{{{pools}}})",
        ),
        listing(
            "Plan by day",
            "Servers cover the upper bound of each hour's peak. GET /v1/plan has every hour.",
            "day, pool",
            {
                "Peak load": (f'loadsel_plan_peak_load{{{pools}, bound="median"}}', "short"),
                "Upper bound": (f'loadsel_plan_peak_load{{{pools}, bound="upper"}}', "short"),
                "Servers": (f"loadsel_plan_servers{{{pools}}}", "none"),
                "Server-hours": (f"loadsel_plan_server_seconds{{{pools}}} / 3600", "none"),
            },
            rising=True,
            by="day",
        ).span(12),
    ]
    return page("fleet", variables, panels)


def server() -> Dashboard:
    one = 'pool="$pool", server="$server"'
    load, limit = f"max(loadsel_load{{{one}}})", f"max(loadsel_load_limit{{{one}}})"
    weight = f"max(loadsel_recommended_admission_weight{{{one}}})"
    breach = f"loadsel_time_to_breach_seconds{{{one}}}"
    median, upper = (
        f'loadsel_forecast_load{{{one}, horizon="$horizon", bound="{bound}"}}' for bound in BOUNDS
    )
    moved = 'sum(loadsel_recommended_move_players{{pool="$pool", {}="$server"}}) or vector(0)'
    variables = [
        choice("pool", "loadsel_load"),
        choice("server", 'loadsel_load{pool="$pool"}'),
        choice("horizon", f"loadsel_forecast_load{{{one}}}"),
    ]
    panels = [
        number("Load", "The latest reading, queue included.", load),
        number("In $horizon", "The median forecast.", f"max({median})"),
        number("Upper bound", "Load should stay under it 19 times in 20.", f"max({upper})"),
        number("Limit", "Its capacity, or the head count at which it breaches a limit.", limit),
        number("Limit reached in", "0 during a breach.", f"min({breach})", "s").no_value("Not foreseen"),
        number("Share of logins", "Its admission weight.", weight, "percentunit"),
        chart(
            "What was forecast $horizon earlier, and what happened",
            "A forecast is of the mean over a step, and is drawn during the step after that one.",
            {
                "Load": load,
                "Forecast": f"max({median} offset $horizon)",
                "Upper bound": f"max({upper} offset $horizon)",
                "Limit": limit,
            },
        )
        .span(24)
        .height(11),
        chart("Share of logins", "Its admission weight.", {"Advised": weight}, "percentunit").span(8),
        chart(
            "Players to move",
            "Only in pools with the setting `moves`.",
            {"Out": moved.format("source"), "In": moved.format("destination")},
        ).span(8),
        chart(
            "Time to each limit",
            "There is a line only while a breach is foreseen.",
            {"{{metric}}": f"min by (metric) ({breach})"},
            "s",
        ).span(8),
    ]
    return page("server", variables, panels)


def model() -> Dashboard:
    daemon = 'instance="$instance"'
    at_horizon = f'{daemon}, horizon="$horizon"'
    error = 'max(loadsel_forecast_error{{{}, method="{}"}})'
    cycle = f"loadsel_cycle_timestamp_seconds{{{daemon}}}"

    def rate(counter: str, by: str = "") -> str:
        return f"sum by ({by}) (rate({counter}{{{daemon}}}[$__rate_interval]))"

    variables = [
        choice("instance", "loadsel_cycle_timestamp_seconds").label("Daemon"),
        choice("horizon", f"loadsel_forecast_serving{{{daemon}}}"),
    ]
    panels = [
        number(
            "Error against last value",
            "Under 100%, the served forecast beats assuming no change.",
            f"{error.format(at_horizon, 'served')} / ({error.format(at_horizon, 'last_value')} > 0)",
            "percentunit",
            bad=1.1,
        ),
        number(
            "Coverage",
            "The share of readings at or under their upper bound. It should be near 95%.",
            f"max(loadsel_forecast_coverage_ratio{{{at_horizon}}})",
            "percentunit",
        ),
        number(
            "Model age", "The time since the last refit.", f"max(loadsel_model_age_seconds{{{daemon}}})", "s"
        ).no_value("Not fitted yet"),
        number("Advice age", "At the last scrape.", f"max(timestamp({cycle}) - {cycle})", "s", bad=60),
        number("Servers known", "Those that left lately count.", f"max(loadsel_servers_known{{{daemon}}})"),
        number(
            "Failed refits",
            "Since the daemon started.",
            f'sum(loadsel_refits_total{{{daemon}, outcome!="done"}})',
            bad=1,
        ),
        listing(
            "Signals kept",
            "Lead is how long a feature moves before load does. Stability is how often it was chosen lately.",
            "feature, metric",
            {
                "Importance": (f"loadsel_feature_importance{{{daemon}}}", "percentunit"),
                "Lead": (f"loadsel_feature_lead_seconds{{{daemon}}}", "s"),
                "Stability": (f"loadsel_feature_stability_ratio{{{daemon}}}", "percentunit"),
            },
        ).span(12),
        chart(
            "Importance by metric",
            "The kept features, added up by the metric that they derive from.",
            {"{{metric}}": f"sum by (metric) (loadsel_feature_importance{{{daemon}}})"},
            "percentunit",
        ),
        chart(
            "Error at $horizon, against the baselines",
            "Recent mean absolute error, in units of load. A baseline is served while it beats the model.",
            {"{{method}}": f"max by (method) (loadsel_forecast_error{{{at_horizon}}})"},
        ),
        chart(
            "Coverage by horizon",
            "The share of readings at or under their upper bound.",
            {
                "{{horizon}}": f"max by (horizon) (loadsel_forecast_coverage_ratio{{{daemon}}})",
                "Target": "vector(0.95)",
            },
            "percentunit",
        ).max(1),
        chart(
            "Samples and refusals",
            "docs/operations.md explains each reason.",
            {
                "Samples taken in": rate("loadsel_samples_accepted_total"),
                "Samples skipped: {{reason}}": rate("loadsel_samples_skipped_total", "reason"),
                "Requests refused: {{reason}}": rate("loadsel_refusals_total", "reason"),
            },
            "cps",
        ).span(8),
        chart(
            "Time at work",
            "As a share of one core. A refit runs in a process of its own, and is left out.",
            {"CPU": rate("process_cpu_seconds_total"), "In cycles": rate("loadsel_cycle_seconds_sum")},
            "percentunit",
        ).span(8),
        chart(
            "Memory",
            "The daemon's own, without a refit's.",
            {"Resident": f"max(process_resident_memory_bytes{{{daemon}}})"},
            "bytes",
        ).span(8),
    ]
    return page("model", variables, panels)


def files() -> dict[Path, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {
        FOLDER / f"{make.__name__}.json": encoder.encode(make()) + "\n" for make in (fleet, server, model)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
