from tests.manual.pages import ROOT, blocks


def test_the_examples_run_and_show_what_the_page_says():
    names = {}
    for example in blocks(ROOT / "docs/python.md", "python"):
        exec(example, names)
    assert len(names["forecasts"]) == 6 * 2
    assert names["leaders"].metric.iloc[0] == "in_launcher"
    assert names["score"]["error"] < names["score"]["last_value_error"]
    assert names["unseated"] == 0 and 8 <= len(names["ready_at"]) <= 10
