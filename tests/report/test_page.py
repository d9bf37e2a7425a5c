from xml.etree import ElementTree

import numpy as np

from loadsel.report.charts import Line, time_chart
from loadsel.report.page import render_page
from loadsel.times import MINUTE
from tests.support import MONDAY


def drawn(values, label="load"):
    times = MONDAY + MINUTE * np.arange(len(values))
    figure = ElementTree.fromstring(time_chart(times, [Line(label, np.array(values, float), "actual")]))
    return figure, figure.find(".//path[@class='line actual']").get("d")


def test_users_text_stays_text():
    assert "<b>" not in render_page("page.html", "<b>")
    figure, _ = drawn([1, 2], label='"><b>')
    assert figure.find(".//span").text == '"><b>'


def test_a_missing_reading_breaks_the_line():
    assert drawn([1, 2, np.nan, 4, 5])[1].count("M") == 2


def test_a_long_series_is_thinned_but_keeps_its_peak():
    values = np.ones(50_000)
    values[12_345] = 100
    heights = [float(y) for y in drawn(values)[1].strip("M").removesuffix("h0").split()[1::2]]
    assert len(heights) < 1000
    assert min(heights) < 20
