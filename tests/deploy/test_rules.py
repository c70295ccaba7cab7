import re
import subprocess

import pytest

from tests.needs import ROOT, program
from tests.prometheus import DEPLOY, RULE_FILES, read_yaml

CASE_FILES = sorted((DEPLOY / "prometheus" / "cases").glob("*.yml"))
ALERTS = {
    rule["alert"]: rule
    for path in RULE_FILES
    for group in read_yaml(path)["groups"]
    for rule in group["rules"]
    if "alert" in rule
}


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_accepts_the_configuration():
    promtool("check", "config", "--lint-fatal", DEPLOY / "prometheus" / "prometheus.yml")


@pytest.mark.parametrize("path", CASE_FILES, ids=lambda path: path.stem)
@pytest.mark.slow
def test_rules_fire_and_stay_quiet(path):
    promtool("test", "rules", path)


def test_every_alert_fires_in_some_case():
    expected = [
        str(check.get("exp_samples") or (check.get("exp_alerts") and check["alertname"]))
        for path in CASE_FILES
        for case in read_yaml(path)["tests"]
        for check in case.get("promql_expr_test", []) + case.get("alert_rule_test", [])
    ]
    assert set(re.findall(r"Streameval\w+", " ".join(expected))) == ALERTS.keys()


def test_every_alert_links_to_its_own_section_of_the_runbook():
    runbook = (ROOT / "docs" / "runbook.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^### (\w+)$", runbook, re.M)) == ALERTS.keys()
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"].endswith(f"#{name.lower()}")
        assert f"| [{name}](#{name.lower()}) | {rule['labels']['severity']} |" in runbook
