"""A request to Resource Manager, and its answer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from yarl import URL

from nodesmith.api.core import Json

PATH = re.compile(
    r"/subscriptions/(?P<subscription>[^/]+)(/resourceGroups/(?P<group>[^/]+))?"
    r"(/providers/(?P<provider>[^/]+)/(?P<collection>[^/]+)(/(?P<name>.+))?)?",
    re.IGNORECASE,
)
POLLING = re.compile(
    r"/((disk)?operations|operationresults|asyncoperations|privateDnsOperation(Statuses|Results))/", re.IGNORECASE
)


@dataclass(frozen=True)
class Call:
    method: str
    url: URL
    headers: Mapping[str, str]
    body: Json | None

    @property
    def changing(self) -> bool:
        """Every POST that is served only asks, but for a provider's registration."""
        return self.method not in ("GET", "POST") or (self.method, self.url.name) == ("POST", "register")

    @property
    def polling(self) -> bool:
        """Whether it asks after an operation."""
        return self.method == "GET" and POLLING.search(self.url.path) is not None

    @property
    def action(self) -> str:
        """Such as "PUT virtualMachines". A listing is a LIST, and that of power states a SURVEY."""
        if self.polling:
            return "GET operations"
        if not (path := PATH.fullmatch(self.url.path)):
            return f"{self.method} {self.url.path}"
        name = path["name"] or ""
        method = (
            self.method if name or not path["collection"] else "SURVEY" if "statusOnly" in self.url.query else "LIST"
        )
        return f"{method} {name.split('/')[1] if '/' in name else path['collection'] or 'resourceGroups'}"


@dataclass(frozen=True)
class Answer:
    status: int
    body: Json | list[Json] | None = None
    headers: dict[str, str] = field(default_factory=dict)
