from pathlib import Path

import yaml

from tests.deploy.parts import DEPLOY, ROOT, output_of

CASES = Path(__file__).with_name("alert_cases.yml")


def test_alerts_fire_when_they_should_and_only_then(program):
    output_of(program("promtool"), "test", "rules", CASES)


def test_each_alert_has_a_case_that_fires_and_a_line_in_the_manual():
    groups = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())["groups"]
    checks = [
        check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    manual = (ROOT / "docs" / "dashboards.md").read_text().splitlines()
    for rule in (rule for group in groups for rule in group["rules"]):
        assert any(check["alertname"] == rule["alert"] and check.get("exp_alerts") for check in checks)
        [row] = [line for line in manual if line.startswith(f"| `{rule['alert']}` |")]
        assert f"| {rule['for']} | {rule['labels']['severity']} |" in row
