"""Describes what RBAC may grant."""

from dataclasses import dataclass

from nodesmith.kube.meta import Json

READ = ("get", "list", "watch")


@dataclass(frozen=True)
class Permission:
    group: str
    resource: str  # with "/subresource", as in a Role
    verbs: tuple[str, ...]
    namespace: str = ""  # empty: in the whole cluster
    name: str = ""  # empty: on every object

    @property
    def rule(self) -> Json:
        """Return the rule by which a role grants it."""
        rule = {"apiGroups": [self.group], "resources": [self.resource], "verbs": list(self.verbs)}
        return rule | ({"resourceNames": [self.name]} if self.name else {})

    def __str__(self) -> str:
        group = f" (API group {self.group})" if self.group else ""
        name = f" named {self.name}" if self.name else ""
        where = f"in namespace {self.namespace}" if self.namespace else "cluster-wide"
        return f"{', '.join(self.verbs)} on {self.resource}{name}{group} {where}"
