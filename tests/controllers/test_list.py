"""`run` and `plan` take their controllers from one list."""

from pathlib import Path

from nodesmith import controllers
from nodesmith.operator.controllers import CONTROLLERS


def test_every_controller_is_listed():
    packages = {path.parent.name for path in Path(controllers.__file__).parent.rglob("controller.py")}
    assert "machine" in packages
    assert packages <= {controller.name for controller in CONTROLLERS}


def test_a_plan_runs_no_controller_that_needs_a_cloud():
    in_plan = {controller.name for controller in CONTROLLERS if controller.in_plan}
    assert in_plan.isdisjoint({"machine", "csr", "vetting", "orphans", "capacity"})
