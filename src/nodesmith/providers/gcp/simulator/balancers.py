"""Target pools, unmanaged instance groups and regional backend services."""

import base64
import secrets
from collections.abc import Callable

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import (
    Refusal,
    Request,
    already_exists,
    invalid,
    link,
    name_of,
    not_ready,
    page,
    path_of,
    project_of,
)

SECONDS = 0.5


class Balancers:
    def __init__(self, state: State) -> None:
        self._state = state
        self._busy: set[str] = set()

    def add_backend_service(self, path: str) -> Json:
        return self._state.add(path, loadBalancingScheme="INTERNAL", protocol="TCP", fingerprint=_fingerprint())

    def add_to_pool(self, request: Request) -> Json:
        pool = self._state.require(request.parent)
        links = [self._state.require(path)["selfLink"] for path in _named_instances(request)]

        def finish() -> None:
            pool["instances"] = list(dict.fromkeys([*pool.get("instances", ()), *links]))

        return self._change(request, "AddInstance", request.parent, finish)

    def remove_from_pool(self, request: Request) -> Json:
        pool, links = self._state.require(request.parent), [link(path) for path in _named_instances(request)]
        for stranger in set(links).difference(pool.get("instances", ())):
            raise invalid("resource.instance", stranger, "Instance is not currently attached to this target pool.")

        def finish() -> None:
            pool["instances"] = [member for member in pool["instances"] if member not in links]

        return self._change(request, "RemoveInstance", request.parent, finish)

    def insert_group(self, request: Request) -> Json:
        if self._state.find(path := f"{request.path}/{request.body['name']}"):
            raise already_exists(path)
        return self._change(request, "insert", path, lambda: self._state.add(path, **request.body))

    def list_members(self, request: Request) -> Json:
        self._state.require(request.parent)
        instances = [self._state.require(each["path"]) for each in self._state.within(f"{request.parent}/members")]
        shown = [each for each in instances if request.body.get("instanceState", "ALL") in ("ALL", each["status"])]
        members = [{"instance": each["selfLink"], "status": each["status"]} for each in shown]
        return page(members, request.query, "instance")

    def add_to_group(self, request: Request) -> Json:
        self._state.require(group := request.parent)
        paths = _named_instances(request)
        for path in paths:
            self._state.require(path)
            if self._state.find(f"{group}/members/{name_of(path)}"):
                raise Refusal(400, "memberAlreadyExists", f"Resource '{path}' is already a member of '{group}'.")

        def finish() -> None:
            for path in filter(self._state.find, paths):
                self._state.add(f"{group}/members/{name_of(path)}", path=path)

        return self._change(request, "addInstances", group, finish)

    def remove_from_group(self, request: Request) -> Json:
        self._state.require(group := request.parent)
        members = {f"{group}/members/{name_of(path)}": path for path in _named_instances(request)}
        for member, path in members.items():
            if self._state.find(member) is None:
                raise Refusal(400, "memberNotFound", f"Resource '{path}' is not a member of '{group}'.")

        def finish() -> None:
            for member in members:
                self._state.remove(member)

        return self._change(request, "removeInstances", group, finish)

    def patch_service(self, request: Request) -> Json:
        service = self._state.require(request.path)
        if request.body.get("fingerprint") != service["fingerprint"]:
            raise Refusal(412, "conditionNotMet", "Invalid fingerprint.")
        for backend in request.body.get("backends", ()):
            self._state.require(path_of(backend["group"], project_of(request.path)))
        changed = request.body | {"fingerprint": _fingerprint()}
        return self._change(request, "patch", request.path, lambda: service.update(changed))

    def _change(self, request: Request, kind: str, target: str, finish: Callable[[], object]) -> Json:
        """A resource takes one change at a time."""
        if target in self._busy:
            raise not_ready(target)
        self._busy.add(target)
        self._state.later(SECONDS, lambda: self._busy.discard(target))
        return self._state.operate(request, kind, target, SECONDS, finish)


def _named_instances(request: Request) -> list[str]:
    return [path_of(entry["instance"], project_of(request.path)) for entry in request.body["instances"]]


def _fingerprint() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(8)).decode()
