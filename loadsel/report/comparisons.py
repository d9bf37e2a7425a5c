"""A replay's findings as small tables, each with a verdict that says by how much any baseline wins."""

import math
from collections.abc import Callable
from typing import NamedTuple

from loadsel.replay.backtest import Backtest
from loadsel.replay.scores import Alerts, Score
from loadsel.report.page import format_percent
from loadsel.simulation.scenario import AS_RECORDED, OURS, Balancing, Scaling
from loadsel.times import SECOND, format_duration
from loadsel.wording import counted, format_number

TIE = 0.005  # figures that differ by a smaller share are level


class Comparison(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    conclusion: str  # how loadsel did, with a size
    verdict: str  # which baselines win, and by how much
    ours: dict[int, bool]  # loadsel's rows, and whether a baseline wins against each
    figure: tuple[str, float]  # the one by which runs are ranked, and what it is called

    @property
    def lost(self) -> bool:
        return any(self.ours.values())


def comparisons(findings: Backtest) -> dict[str, Comparison]:
    """Those that there is anything to say about, in the order that users ask."""
    simulation, found = findings.simulation, {}
    if simulation and simulation.scaling:
        found["scaling"] = _scaling(simulation.scaling, simulation.described)
    if simulation and simulation.balancing:
        found["balancing"] = _balancing(simulation.balancing)
    if findings.alerts.scores:
        found["alerts"] = _alerts(findings.alerts)
    if findings.scores:
        found["errors"] = _errors(findings.scores)
    return found


def _scaling(outcomes: list[Scaling], described: str) -> Comparison:
    ours, is_priced = outcomes[0], outcomes[0].cost is not None
    columns: dict[str, Callable[[Scaling], str]] = {"Server hours": lambda o: format_number(o.server_hours)}
    if is_priced:
        columns["Cost"] = lambda o: _money(o.cost or 0)
    columns["Idle hours"] = lambda o: format_number(o.idle_server_hours)
    columns["Shortage"] = lambda o: format_percent(o.shortage, 3)
    columns["Failed allocations"] = lambda o: format_number(o.failed_allocations)
    if any(o.players_moved for o in outcomes):
        columns["Players moved"] = lambda o: format_number(o.players_moved)
    columns["Reversals"] = lambda o: format_number(o.reversals)
    rows = [[o.policy, *(cell(o) for cell in columns.values())] for o in outcomes]
    costs = {o.policy: (o.server_hours, o.failed_allocations) for o in outcomes}
    verdict, lost = _verdict(costs, "server-hours", "failed allocations")
    return Comparison(
        "Pool size, simulated",
        ["Policy", *columns],
        rows,
        _bill(outcomes, described),
        verdict,
        {0: lost},
        ("Server-hours", ours.server_hours),
    )


def _bill(outcomes: list[Scaling], described: str) -> str:
    """The saving or the loss against the recorded fleet, the operator's policy and the best rival."""
    ours, by_name = outcomes[0], {o.policy: o for o in outcomes}
    rivals = [o for o in outcomes[1:] if o.policy != AS_RECORDED]
    best = min(rivals, key=lambda o: (max(o.shortage, ours.shortage), o.server_hours))
    others = {"the fleet as recorded": by_name[AS_RECORDED]} if AS_RECORDED in by_name else {}
    others[f"a {described[0].lower()}{described[1:]}"] = by_name[described]
    others[f"the best rival, {best.policy}"] = best

    def against(name: str, other: Scaling) -> str:
        saved = other.server_hours - ours.server_hours
        if not saved:
            return f"broke even against {name}"
        sizes = [format_percent(abs(saved) / other.server_hours)] if other.server_hours else []
        if ours.cost is not None and other.cost is not None:
            money = other.cost - ours.cost  # where prices differ, it may go the other way
            sizes.append(f"{_money(abs(money))} {'less' if money > 0 else 'more'} to pay")
        hours = f"{'saved' if saved > 0 else 'lost'} {counted(abs(saved), 'server-hour')}"
        return f"{hours} ({', '.join(sizes)}) against {name}" if sizes else f"{hours} against {name}"

    def theirs(figure: Callable[[Scaling], str]) -> str:
        *some, final = map(figure, others.values())
        return f"{', '.join(some)} and {final}"

    *first, last = (against(*other) for other in others.items())
    text = (
        f"In simulation, following loadsel {'; '.join(first)}; and {last}. "
        f"It left {format_percent(ours.shortage, 3)} of demand without a seat, "
        f"where they left {theirs(lambda other: format_percent(other.shortage, 3))}."
    )
    if ours.players_moved:  # part of the saving is bought with them
        moved = theirs(lambda other: format_number(other.players_moved))
        text += f" It moved {counted(ours.players_moved, 'player')}, where they moved {moved}."
    return text


def _balancing(outcomes: list[Balancing]) -> Comparison:
    costs = {o.policy: (o.overload_player_minutes, o.players_moved) for o in outcomes}
    rows = [[policy, *map(format_number, cost)] for policy, cost in costs.items()]
    ours, alone, rival, *_ = outcomes
    overload = counted(ours.overload_player_minutes, "overload player-minute")
    conclusion = (
        f"In simulation, following loadsel left {overload}"
        f" and moved {counted(ours.players_moved, 'player')}, against"
        f" {format_number(alone.overload_player_minutes)} player-minutes with no action and"
        f" {format_number(rival.overload_player_minutes)} with least-loaded routing that moves no more."
    )
    verdict, lost = _verdict(costs, "overload player-minutes", "players moved")
    headings = ["Policy", "Overload player-minutes", "Players moved"]
    figure = "Overload player-minutes", ours.overload_player_minutes
    return Comparison("Balance, simulated", headings, rows, conclusion, verdict, {0: lost}, figure)


def _alerts(alerts: Alerts) -> Comparison:
    ours = alerts.scores[0]
    breaches, alarms = ours.caught + ours.missed, counted(ours.false_alarms_a_day, "false alarm")
    caught = f"warned of {ours.caught:,} of {breaches:,} breach{'es' * (breaches != 1)}"
    conclusion = f"loadsel {caught if breaches else 'had no breach to warn of'}, with {alarms} a day."
    if alerts.under_way:
        conclusion += f" Nothing could have foretold the {alerts.under_way:,} under way when the trace began."
    rows = [
        [
            *(s.alert, f"{s.caught:,}", f"{s.missed:,}", _duration(s.median_lead_seconds)),
            *map(format_number, (s.false_alarms_a_day, s.alert_hours_a_day)),
        ]
        for s in alerts.scores
    ]
    headings = ["Alert", "Caught", "Missed", "Median lead", "False alarms a day", "Alert hours a day"]
    costs = {s.alert: (float(s.missed), s.false_alarms_a_day) for s in alerts.scores}
    verdict, lost = _verdict(costs, "missed breaches", "false alarms a day")
    figure = "Missed breaches", ours.missed
    return Comparison("Warnings", headings, rows, conclusion, verdict, {0: lost}, figure)


def _errors(scores: list[Score]) -> Comparison:
    rows, sizes, losses, ratios = [], [], {}, []
    for row, score in enumerate(scores):
        errors = score.error, score.last_value_error, score.yesterday_error
        horizon, best = format_duration(score.horizon_seconds * SECOND), min(errors[1:])
        ratios.append(_ratio(score.error, best))
        cells = [f"{error:,.4g}" if error < 1000 else f"{error:,.0f}" for error in errors]
        rows.append(
            [
                horizon,
                f"{score.forecasts:,}",
                *cells,
                format_number(ratios[-1]),
                format_percent(score.coverage),
            ]
        )
        sizes.append(f"{_beside(ratios[-1])} at {horizon}")
        if _is_less(best, score.error):
            losses[row] = f"at {horizon}, with {format_percent(1 - best / score.error)} less error"
    return Comparison(
        "Mean absolute error",
        ["Horizon", "Forecasts", OURS, "Last value", "Yesterday", "Ratio", "Under bound"],
        rows,
        f"Beside the better of two simple baselines, loadsel's forecast error is {' and '.join(sizes)}.",
        f"A baseline wins {'; and '.join(losses.values())}." if losses else "Neither baseline wins.",
        {row: row in losses for row in range(len(rows))},
        ("Errors, as a ratio to the better baseline's,", sum(ratios) / len(ratios)),
    )


def _verdict(costs: dict[str, tuple[float, float]], *units: str) -> tuple[str, bool]:
    """A baseline wins if it is better on one cost and no worse on the other. The widest win comes first."""
    wins = []
    for name, theirs in costs.items():
        pairs = list(zip(theirs, costs[OURS], units, strict=True))
        gains = [(1 - their / our, their, our, unit) for their, our, unit in pairs if _is_less(their, our)]
        if gains and all(their <= our for their, our, _ in pairs):
            sizes = (
                f"{format_percent(gain)} fewer {unit} ({format_number(their)} against {format_number(our)})"
                for gain, their, our, unit in gains
            )
            wins.append(((theirs[0], -gains[-1][0]), f"{name}, with {' and '.join(sizes)}"))
    if not wins:
        return f"No baseline has fewer {units[0]} or fewer {units[1]} without more of the other.", False
    count = "A baseline wins" if len(wins) == 1 else f"{len(wins)} baselines win"
    return f"{count}: {'; '.join(text for _, text in sorted(wins))}.", True


def _is_less(figure: float, other: float) -> bool:
    return figure < (1 - TIE) * other


def _ratio(figure: float, other: float) -> float:
    return figure / other if other else math.inf if figure else 1


def _beside(ratio: float) -> str:
    if not _is_less(*sorted([ratio, 1])):
        return "level"
    if ratio == math.inf:
        return "higher, as the baseline has none,"
    return f"{format_percent(abs(ratio - 1))} {'lower' if ratio < 1 else 'higher'}"


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:,.2f}"


def _duration(seconds: float | None) -> str:
    return format_number(None) if seconds is None else format_duration(round(seconds) * SECOND)
