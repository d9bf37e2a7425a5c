"""A replay's findings as small tables, each with a verdict that admits it when a baseline wins."""

from typing import NamedTuple

from loadsel.replay.backtest import Backtest
from loadsel.replay.scores import AlertScore, Score
from loadsel.report.page import format_percent
from loadsel.simulation.balancing import Balancing
from loadsel.simulation.scaling import Scaling
from loadsel.times import SECOND, format_duration
from loadsel.wording import format_number


class Comparison(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    verdict: str
    lost: bool


def comparisons(findings: Backtest) -> dict[str, Comparison]:
    """Those that there is anything to say about, in the order that users ask."""
    simulation, found = findings.simulation, {}
    if findings.alerts.scores:
        found["alerts"] = _alerts(findings.alerts.scores)
    if simulation and simulation.scaling:
        found["scaling"] = _scaling(simulation.scaling)
    if simulation and simulation.balancing:
        found["balancing"] = _balancing(simulation.balancing)
    if findings.scores:
        found["errors"] = _errors(findings.scores)
    return found


def _alerts(scores: list[AlertScore]) -> Comparison:
    ours = scores[0]
    breaches, alarms = ours.caught + ours.missed, format_number(ours.false_alarms_a_day)
    caught = f"warned of {ours.caught:,} of {breaches:,} breaches" if breaches else "had no breach to warn of"
    costs = {s.alert: (float(s.missed), s.false_alarms_a_day) for s in scores}
    rows = [
        [
            *(s.alert, f"{s.caught:,}", f"{s.missed:,}", _duration(s.median_lead_seconds)),
            *map(format_number, (s.false_alarms_a_day, s.alert_hours_a_day)),
        ]
        for s in scores
    ]
    headings = ["Alert", "Caught", "Missed", "Median lead", "False alarms a day", "Alert hours a day"]
    verdict = _verdict(
        f"loadsel {caught}, with {alarms} false alarms a day.", costs, "misses", "false alarms"
    )
    return Comparison("Would it have warned me?", headings, rows, *verdict)


def _scaling(outcomes: list[Scaling]) -> Comparison:
    ours = outcomes[0]
    costs = {o.policy: (o.failed_allocations, o.idle_server_hours) for o in outcomes}
    rows = [
        [o.policy, format_percent(o.shortage, 3), *map(format_number, (*costs[o.policy], o.reversals))]
        for o in outcomes
    ]
    headings = ["Policy", "Shortage", "Failed allocations", "Idle server-hours", "Reversals"]
    idle, short = format_number(ours.idle_server_hours), format_percent(ours.shortage, 3)
    summary = f"loadsel left {short} of demand unserved, with {idle} idle server-hours."
    return Comparison(
        "Pool size, simulated", headings, rows, *_verdict(summary, costs, "shortage", "idle time")
    )


def _balancing(outcomes: list[Balancing]) -> Comparison:
    costs = {o.policy: (o.overload_player_minutes, o.players_moved) for o in outcomes}
    rows = [[policy, *map(format_number, cost)] for policy, cost in costs.items()]
    summary = "loadsel left {1} overload player-minutes, and moved {2} players.".format(*rows[0])
    headings = ["Policy", "Overload player-minutes", "Players moved"]
    return Comparison("Balance, simulated", headings, rows, *_verdict(summary, costs, "overload", "moves"))


def _errors(scores: list[Score]) -> Comparison:
    rows = [
        [
            *(format_duration(s.horizon_seconds * SECOND), f"{s.forecasts:,}"),
            *(f"{error:,.4g}" if error < 1000 else f"{error:,.0f}" for error in _all_errors(s)),
            format_percent(s.coverage),
        ]
        for s in scores
    ]
    losses = [format_duration(s.horizon_seconds * SECOND) for s in scores if min(_all_errors(s)) < s.error]
    verdict = f"A baseline wins at {', '.join(losses)}." if losses else "Neither baseline has a lower error."
    headings = ["Horizon", "Forecasts", "loadsel", "Last value", "Yesterday", "Under bound"]
    return Comparison("Mean absolute error", headings, rows, verdict, bool(losses))


def _all_errors(score: Score) -> tuple[float, float, float]:
    return score.error, score.last_value_error, score.yesterday_error


def _verdict(summary: str, costs: dict[str, tuple[float, float]], harm: str, price: str) -> tuple[str, bool]:
    """A baseline wins if it is better on one cost and no worse on the other."""
    ours = costs["loadsel"]
    winners = [
        name for name, cost in costs.items() if cost != ours and cost[0] <= ours[0] and cost[1] <= ours[1]
    ]
    if winners:
        return f"{summary} A baseline wins: {min(winners, key=costs.__getitem__)}.", True
    return f"{summary} No baseline does better on {harm} or {price} without doing worse on the other.", False


def _duration(seconds: float | None) -> str:
    return format_number(None) if seconds is None else format_duration(round(seconds) * SECOND)
