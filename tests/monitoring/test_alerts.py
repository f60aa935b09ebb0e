import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from nodesmith.controllers.autoscaling.clusterautoscaler.workload import prometheus_rule
from tests.monitoring.scraping import MONITORING

ALERTS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
SUITES = pytest.mark.parametrize(
    ("rules", "suite"),
    [
        (ALERTS, MONITORING / "alerts.test.yaml"),
        (prometheus_rule()["spec"], Path(__file__).with_name("autoscaler.test.yaml")),
    ],
    ids=["ours", "the autoscaler's"],
)


def test_the_operators_copy_has_the_same_rules():
    assert yaml.safe_load((MONITORING / "prometheusrule.yaml").read_text())["spec"] == ALERTS, "run `make monitoring`"


@SUITES
def test_every_alert_is_tested_both_firing_and_silent(rules, suite):
    checks = [check for test in yaml.safe_load(suite.read_text())["tests"] for check in test["alert_rule_test"]]
    names = [rule["alert"] for group in rules["groups"] for rule in group["rules"]]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert tested == {(name, firing) for name in names for firing in (True, False)}


@pytest.mark.full
@SUITES
def test_promtool_passes_the_suite(rules, suite, prometheus_programs, tmp_path):
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(rules))
    command = [prometheus_programs / "promtool", "test", "rules", shutil.copy(suite, tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
