"""The validation report."""

from typing import Any

from loadsel.report.page import render_page
from loadsel.report.validation_plots import Point, Span, consensus_plot, interval_plot, scatter_plot
from loadsel.validation.comparison import LEAKY
from loadsel.validation.design import TITLES
from loadsel.validation.papers import NINE_GENES, SCALINGS


def render_validation(results: dict[str, Any]) -> str:
    titles = {**TITLES, LEAKY: "F-test, outside the folds"}
    points = [
        Point(titles[row["method"]], row["stability"], row["balanced_accuracy"]) for row in results["methods"]
    ]
    control = [Span(titles[row["method"]], **row["above_chance"]) for row in results["control"]]
    changes: dict[str, list[Span]] = {}
    for row in results["ablation"]:
        if row["loss_change"]:
            changes.setdefault(row["domain"], []).append(Span(row["arm"], **row["loss_change"]))
    return render_page(
        "validation.html",
        "Validation of the feature selectors",
        **results,
        titles=titles,
        nine_genes=NINE_GENES,
        scalings=list(SCALINGS),
        trade_off=scatter_plot(points, "Stability", "Balanced accuracy"),
        control_plot=interval_plot(control, "Balanced accuracy above chance"),
        ablation_plots=[
            interval_plot(spans, f"Change of loss on {domain}") for domain, spans in changes.items()
        ],
        consensus_plot=consensus_plot,
    )
