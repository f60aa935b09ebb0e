"""One check's count of its Machines, kept up Machine by Machine so that a change costs the same in any fleet."""

from datetime import datetime

from nodesmith.api.healthcheck import HealthCheck
from nodesmith.controllers.health.decisions import HealthRules, Verdict


class Tally:
    def __init__(self, check: HealthCheck) -> None:
        self.selector = check.spec.selector
        self.rules: HealthRules | None = None
        self.problem = ""
        try:
            self.rules = HealthRules.of(check.spec)
        except ValueError as error:
            self.problem = str(error)
        self.verdicts: dict[str, Verdict] = {}
        self.due: dict[str, Verdict] = {}
        self.healthy = 0

    def note(self, name: str, verdict: Verdict | None, now: datetime) -> bool:
        """None: the check does not cover this Machine. Returns whether the check has anything new to go on."""
        old, was_due = self.verdicts.pop(name, None), self.due.pop(name, None)
        self.healthy -= old is not None and old.healthy
        if verdict is not None:
            self.verdicts[name] = verdict
            self.healthy += verdict.healthy
            if verdict.due is not None and verdict.due <= now:
                self.due[name] = verdict
        is_due = self.due.get(name)
        if was_due and is_due:
            return was_due.cause is not is_due.cause  # the cause decides the pace
        return (old and old.healthy, was_due) != (verdict and verdict.healthy, is_due)
