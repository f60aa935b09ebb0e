"""An OpenStack that holds what a test gives it, for states that the real one cannot be brought into on demand."""

import contextlib

import yaml

from tests.providers.openstack.policy import Policy
from tests.support.proxy import FaultProxy, Kind, Reply

TYPES = ("compute", "network", "image", "volumev3", "load-balancer")


class StandIn(FaultProxy):
    """It ignores every filter, since none is proof, and accepts every change without making it."""

    def __init__(self, *, installer=False, **collections):
        super().__init__("")
        self.policy = Policy(installer=installer)
        self.documents = {}  # by action: the whole reply to a read
        self.collections = collections
        self.endpoints = dict.fromkeys(TYPES, "")  # the path of each service in the catalogue
        self.created = {}  # the reply to a change

    @contextlib.asynccontextmanager
    async def serving(self):
        async with super().serving():
            yield self
        assert self.policy.unlisted == []

    def secret(self, project="p"):
        auth = {"auth_url": self.url, "username": "demo", "password": "hunter2", "project_id": project}
        return {"clouds.yaml": yaml.safe_dump({"clouds": {"openstack": {"auth": auth}}}).encode()}

    def changes(self):
        return [call for call in self.calls if call.kind is Kind.CHANGE]

    def classify(self, call):
        path = "/".join(call.url.parts[2:])
        kind = Kind.LOGIN if path == "auth/tokens" else Kind.READ if call.method == "GET" else Kind.CHANGE
        return f"{call.method} {path}", kind

    async def answer(self, call):
        if refusal := self.policy.judge(call):
            return refusal
        if call.action in self.documents:
            return Reply.of_json(200, self.documents[call.action])
        if call.kind is Kind.CHANGE:
            return Reply.of_json(202, self.created)
        if call.kind is Kind.LOGIN:
            catalogue = [
                {"type": each, "endpoints": [{"interface": "public", "url": f"{self.url}{path}"}]}
                for each, path in self.endpoints.items()
            ]
            project = call.json()["auth"]["scope"]["project"]
            token = {"methods": [], "expires_at": "2999-01-01T00:00:00Z", "project": project, "catalog": catalogue}
            token["user"] = {"id": "u"}
            token["roles"] = [{"id": role, "name": role} for role in self.policy.role]
            reply = Reply.of_json(201, {"token": token})
            reply.headers["X-Subject-Token"] = "token"
            return reply
        key = call.url.parts[2].removeprefix("os-").replace("-", "_")
        if key in ("users", "lbaas"):
            key = call.url.name
        if key == "servers" and (wanted := call.url.name) not in ("servers", "detail"):
            if server := next((each for each in self.collections.get(key, []) if each["id"] == wanted), None):
                return Reply.of_json(200, {"server": server})
            return Reply.of_json(404, {"itemNotFound": {"code": 404, "message": "Instance could not be found."}})
        return Reply.of_json(200, {key: self.collections.get(key, [])})
