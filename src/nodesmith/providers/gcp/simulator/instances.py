"""Instances, their disks, and the regional quotas that they count against."""

import base64
import hashlib
import ipaddress
import re
from collections import Counter
from functools import partial

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.catalogue import Catalogue, machine_type
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import (
    LINK_ROOT,
    Refusal,
    Request,
    already_exists,
    invalid,
    link,
    name_of,
    not_found,
    not_ready,
    own_path,
    page,
    path_of,
    project_of,
    scope_of,
    timestamp,
)
from nodesmith.sandbox.faults import Faults

SHARED_CPUS = ("e2", "n1", "custom")  # every other series has a quota of its own
DISK_METRICS = {"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}


NAME = re.compile(r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?")
LABEL_KEY, LABEL_VALUE = re.compile(r"[a-z][-_a-z0-9]{0,62}"), re.compile(r"[-_a-z0-9]{0,63}")
DISK_TYPES = ("pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced")
INTERNAL_RANGE, EXTERNAL_RANGE = ipaddress.IPv4Network("127.64.0.0/11"), ipaddress.IPv4Network("127.96.0.0/11")
INPUT_ONLY = ("params", "name")


class Quotas:
    """Counts what each region uses, and finds the quota that an insert would exceed."""

    def __init__(self, state: State) -> None:
        self.limits: dict[str, float] = {}  # by metric, in each region; any other has no limit
        self._state = state

    def described(self, region: str) -> list[Json]:
        usage = self._usage(region) if self.limits else Counter()
        return [{"metric": metric, "limit": limit, "usage": usage[metric]} for metric, limit in self.limits.items()]

    def excess(self, instance: Json) -> Refusal | None:
        """Return the failure for an instance that has just been added, if its region is now over a quota."""
        for quota in self.described(region := _region_of(instance)):
            if quota["usage"] > quota["limit"] >= 0:
                limit = f"Limit: {quota['limit']:.1f} in region {name_of(region)}."
                return Refusal(403, "QUOTA_EXCEEDED", f"Quota '{quota['metric']}' exceeded.  {limit}")
        return None

    def _usage(self, region: str) -> Counter[str]:
        usage = Counter[str]()
        for disk in self._state.every("disks"):
            if _region_of(disk) == region and (metric := DISK_METRICS.get(name_of(disk.get("type", "")))):
                usage[metric] += int(disk["sizeGb"])
        for instance in self._state.every("instances"):
            if _region_of(instance) == region:
                kind = machine_type(name_of(instance["machineType"])) or {}
                series = kind["name"].partition("-")[0]
                usage["CPUS" if series in SHARED_CPUS else f"{series.upper()}_CPUS"] += kind["guestCpus"]
                usage["INSTANCES"] += 1
                usage["IN_USE_ADDRESSES"] += sum("accessConfigs" in nic for nic in instance["networkInterfaces"])
        return usage


class Instances:
    """Answers the calls on instances and disks."""

    def __init__(self, state: State, catalogue: Catalogue, quotas: Quotas, faults: Faults) -> None:
        self.boot_seconds = 2.0
        self.delete_seconds = 1.0
        self.strands_disks = False  # a failed insert leaves its disks behind
        self.console_log = ""  # of every instance
        self._state = state
        self._catalogue = catalogue
        self._quotas = quotas
        self._faults = faults
        self._visible_from: dict[str, float] = {}
        self._busy: set[str] = set()
        self._internal_ips = map(str, INTERNAL_RANGE.hosts())
        self._external_ips = map(str, EXTERNAL_RANGE.hosts())

    def get(self, request: Request) -> Json:
        if not self._is_visible(instance := self._state.require(request.path)):
            raise not_found(request.path)
        return instance | {"labelFingerprint": _fingerprint(instance)}

    def serial_port(self, request: Request) -> Json:
        self._state.require(request.path.removesuffix("/serialPort"))
        return {"contents": self.console_log[int(request.query.get("start", 0)) :]}

    def listing(self, request: Request) -> Json:
        shown = [] if self._faults.hide_from_listings else self._state.within(request.path)
        return page(filter(self._is_visible, shown), request.query)

    def insert(self, request: Request) -> Json:
        """Begin a launch.

        As in GCE, the instance shows before there is room for it, and goes again if there is none.
        """
        instance = self.create(request.path, request.body)
        scheduling = request.body.get("scheduling", {})
        spot = bool(scheduling.get("preemptible")) or scheduling.get("provisioningModel") == "SPOT"
        sold_out = self._faults.is_sold_out(instance["machineType"].rpartition("/")[2], spot=spot)
        path, short = own_path(instance), self._faults.no_capacity or sold_out
        instance["status"], excess = "PROVISIONING", self._quotas.excess(instance)
        self._visible_from[instance["id"]] = self._state.clock.monotonic() + self._faults.read_lag
        self._busy.add(path)
        self._state.later(self.boot_seconds / 2, lambda: instance.update(status="STAGING"))

        def finish() -> None:
            if excess:
                raise excess
            if short:
                advice = "Try a different zone, or try again later."
                problem = f"The zone '{scope_of(path)}' does not have enough resources available to fulfill the request"
                raise Refusal(503, "ZONE_RESOURCE_POOL_EXHAUSTED", f"{problem}.  {advice}")
            self._busy.discard(path)
            instance["status"] = "RUNNING"

        def undo() -> None:
            for attached in instance["disks"]:
                attached["autoDelete"] = not self.strands_disks
            self.destroy(path, has_run=False)

        return self._state.operate(request, "insert", path, self.boot_seconds, finish, undo)

    def delete(self, request: Request) -> Json:
        instance = self._state.require(path := request.path)
        if instance.get("deletionProtection"):
            why = "Resource cannot be deleted if it's protected against deletion."
            raise Refusal(400, "invalidResourceUsage", f"Invalid resource usage: '{why}'.")
        if path in self._busy:
            raise not_ready(path)
        self._busy.add(path)
        before, instance["status"] = instance["status"], "STOPPING"

        def undo() -> None:
            self._busy.discard(path)
            instance["status"] = before

        return self._state.operate(request, "delete", path, self.delete_seconds, lambda: self.destroy(path), undo)

    def set_protection(self, request: Request) -> Json:
        instance, wanted = self._state.require(request.parent), request.query.get("deletionProtection") != "false"
        change = partial(instance.update, deletionProtection=wanted)
        return self._state.operate(request, "setDeletionProtection", request.parent, 0, change)

    def set_labels(self, request: Request) -> Json:
        instance, labels = self._state.require(request.parent), request.body.get("labels", {})
        _check_labels(labels)
        if request.body.get("labelFingerprint") != _fingerprint(instance):
            raise Refusal(412, "conditionNotMet", "Labels fingerprint either invalid or resource labels have changed")
        return self._state.operate(request, "setLabels", request.parent, 0, partial(instance.update, labels=labels))

    def set_auto_delete(self, request: Request) -> Json:
        device = request.query["deviceName"]
        for attached in self._state.require(request.parent)["disks"]:
            if attached["deviceName"] == device:
                change = partial(attached.update, autoDelete=request.query["autoDelete"] == "true")
                return self._state.operate(request, "setDiskAutoDelete", request.parent, 0, change)
        raise invalid("deviceName", device, "No attached disk has that device name.")

    def delete_disk(self, request: Request) -> Json:
        if users := self._state.require(path := request.path).get("users"):
            message = f"The disk resource '{path}' is already being used by '{users[0].removeprefix(LINK_ROOT)}'"
            raise Refusal(400, "resourceInUseByAnotherResource", message)
        return self._state.operate(request, "delete", path, self.delete_seconds, lambda: self._state.remove(path))

    def create(self, collection: str, body: Json) -> Json:
        """Add a running instance at once, with no operation."""
        _check(body)
        if self._state.find(path := f"{collection}/{body['name']}"):
            raise already_exists(path)
        if (kind := machine_type(wanted := name_of(body["machineType"]))) is None:
            why = f"Machine type with name '{wanted}' does not exist in zone '{name_of(scope_of(path))}'."
            raise invalid("resource.machineType", body["machineType"], why)
        interfaces = [self._interface(path, *entry) for entry in enumerate(body["networkInterfaces"])]
        disks = [self._disk_fields(path, *entry) for entry in enumerate(body["disks"])]
        fields = {key: value for key, value in body.items() if key not in INPUT_ONLY} | {
            "kind": "compute#instance",
            "status": "RUNNING",
            "creationTimestamp": self._now(),
            "zone": link(scope_of(path)),
            "machineType": link(f"{scope_of(path)}/machineTypes/{kind['name']}"),
            "networkInterfaces": interfaces,
            "disks": [],
        }
        instance = self._state.add(path, **fields)
        for index, (requested, disk_fields) in enumerate(zip(body["disks"], disks, strict=True)):
            usual = f"{body['name']}-{index}" if index else body["name"]
            disk_path = f"{scope_of(path)}/disks/{requested.get('initializeParams', {}).get('diskName', usual)}"
            # A disk that already has the name is attached in place of a new one.
            disk = self._state.find(disk_path) or self._state.add(disk_path, **disk_fields)
            self.attach(instance, disk, auto_delete=requested.get("autoDelete", False))
        return instance

    def attach(self, instance: Json, disk: Json, *, auto_delete: bool) -> None:
        disk["users"], index = [instance["selfLink"]], len(instance["disks"])
        attached = {"source": disk["selfLink"], "index": index, "boot": index == 0, "autoDelete": auto_delete}
        instance["disks"].append(attached | {"deviceName": f"persistent-disk-{index}"})

    def destroy(self, path: str, *, has_run: bool = True) -> None:
        """Remove an instance at once. It leaves its instance groups, but target pools go on naming it."""
        self._busy.discard(path)
        if (instance := self._state.find(path)) is None:
            return
        self._state.remove(path)
        for attached in instance["disks"]:
            disk = attached["source"].removeprefix(LINK_ROOT)
            del self._state.require(disk)["users"]
            if attached["autoDelete"]:
                self._state.remove(disk)
            elif has_run:
                self._state.require(disk)["lastDetachTimestamp"] = self._now()
        for group in self._state.every("instanceGroups"):
            self._state.remove(f"{own_path(group)}/members/{instance['name']}")

    def _now(self) -> str:
        return timestamp(self._state.clock.now())

    def _is_visible(self, instance: Json) -> bool:
        return self._visible_from.get(instance["id"], 0) <= self._state.clock.monotonic()

    def _interface(self, path: str, index: int, requested: Json) -> Json:
        interface: Json = {"name": f"nic{index}", "networkIP": next(self._internal_ips)}
        for field in requested.keys() & {"network", "subnetwork"}:
            if (found := self._state.find(path_of(requested[field], project_of(path)))) is None:
                why = f"The referenced {field} resource cannot be found."
                raise invalid(f"resource.networkInterfaces[{index}].{field}", requested[field], why)
            interface[field] = found["selfLink"]
        if configs := requested.get("accessConfigs"):
            interface["accessConfigs"] = [config | {"natIP": next(self._external_ips)} for config in configs]
        return interface

    def _disk_fields(self, path: str, index: int, requested: Json) -> Json:
        given, field = requested.get("initializeParams", {}), f"resource.disks[{index}].initializeParams"
        if name_of(kind := given.get("diskType", "pd-standard")) not in DISK_TYPES:
            raise invalid(f"{field}.diskType", kind, "The referenced diskType resource cannot be found.")
        fields = {key: given[key] for key in ("description", "labels") if key in given}
        fields |= {"creationTimestamp": self._now(), "type": link(f"{scope_of(path)}/diskTypes/{name_of(kind)}")}
        if source := given.get("sourceImage"):
            try:
                image = self._catalogue.image(path_of(source, project_of(path)))
                fields |= {"sourceImage": image["selfLink"], "sourceImageId": image["id"]}
            except Refusal:
                raise invalid(
                    f"{field}.sourceImage", source, "The referenced image resource cannot be found."
                ) from None
        return fields | {"sizeGb": given.get("diskSizeGb", "16" if source else "500"), "status": "READY"}


def _region_of(resource: Json) -> str:
    scope = scope_of(own_path(resource))
    return f"{project_of(scope)}/regions/{name_of(scope).rpartition('-')[0]}" if "/zones/" in scope else scope


def _fingerprint(instance: Json) -> str:
    labels = repr(sorted(instance.get("labels", {}).items()))
    return base64.b64encode(hashlib.sha256(labels.encode()).digest()[:8]).decode()


def _check_labels(labels: Json) -> None:
    for key, value in labels.items():
        if not (LABEL_KEY.fullmatch(key) and LABEL_VALUE.fullmatch(value)):
            raise invalid("resource.labels", "", f"Label '{key}: {value}' violates format constraints.")


def _check(body: Json) -> None:
    for field in ("name", "machineType", "disks", "networkInterfaces"):
        if not body.get(field):
            raise Refusal(400, "required", f"Required field 'resource.{field}' not specified")
    names = [("name", body["name"]), *(("tags.items", tag) for tag in body.get("tags", {}).get("items", ()))]
    for field, name in names:
        if not NAME.fullmatch(name):
            raise invalid(f"resource.{field}", name, f"Must be a match of regex '{NAME.pattern}'")
    _check_labels(body.get("labels", {}))
    if not body["disks"][0].get("boot"):
        raise invalid("resource.disks[0].boot", "false", "The first disk must be the boot disk.")
    scheduling = body.get("scheduling", {})
    interruptible = scheduling.get("preemptible") or scheduling.get("provisioningModel") == "SPOT"
    if interruptible and scheduling.get("automaticRestart"):
        why = "Scheduling must have preemptible be false when AutomaticRestart is true."
        raise invalid("resource.scheduling.preemptible", "true", why)
    built_in = (machine_type(name_of(body["machineType"])) or {}).get("accelerators")
    if (built_in or body.get("guestAccelerators")) and scheduling.get("onHostMaintenance") != "TERMINATE":
        raise Refusal(400, "badRequest", "Instances with guest accelerators do not support live migration.")
