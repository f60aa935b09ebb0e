"""Decides which scale-from-zero annotations a MachineSet should have, and which of those it has are the user's."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

import msgspec

from nodesmith.api import capacity as keys
from nodesmith.api.capacity import parse_count, parse_quantity
from nodesmith.api.machineset import MachineSet
from nodesmith.api.startup_taints import is_startup_taint
from nodesmith.cloud.provider import Capacity
from nodesmith.controllers.state.sets import stand_in

USUAL_GPU_TYPE = "nvidia.com/gpu"
MIB, GIB = 2**20, 2**30
# How the names of the labels in `Capacity.labels` begin. CSI drivers name theirs topology.DRIVER/zone.
WELL_KNOWN = ("topology.", "node.kubernetes.io/instance-type", "kubernetes.io/os")


@dataclass(frozen=True)
class Figure:
    """One number, which the old and the new family of annotations each give under a key of their own."""

    old_key: str
    new_key: str
    parse_old: Callable[[str], Decimal | int | None]
    parse_new: Callable[[str], Decimal | int | None]
    unit: int = 1  # of the old key, in the new key's terms


FIGURES = (
    Figure(keys.VCPU, keys.CPU, parse_quantity, parse_quantity),
    Figure(keys.MEMORY_MIB, keys.MEMORY, parse_count, parse_quantity, MIB),
    Figure(keys.GPU, keys.GPU_COUNT, parse_count, parse_count),
)
RESERVABLE = {"cpu": keys.CPU, "memory": keys.MEMORY, "ephemeral-storage": keys.DISK}


@dataclass(frozen=True)
class Revision:
    """The annotations that a set should have, and what to tell its user about them."""

    annotations: dict[str, str]  # all of the set's
    overridden: list[str]  # what someone else had written, and had to give way
    problems: list[str]


def is_pinned(machine_set: MachineSet) -> bool:
    return machine_set.metadata.annotations.get(keys.PINNED, "false").strip().lower() != "false"


def decide(machine_set: MachineSet, capacity: Capacity | None, named: Collection[str] = ()) -> Revision:
    """Revise the set's annotations by what the cloud says.

    Without a capacity, whatever the user wrote stays, and only what follows from it is kept current. `named` has the
    startup taints that a policy adds to the well-known ones.
    """
    draft = _Draft(machine_set.metadata.annotations)
    known: tuple[int | None, ...] = (None, None, None)
    if capacity:
        known = (capacity.cpus or None, capacity.memory_mib or None, capacity.gpus)
        if capacity.gpus is None:
            draft.withdraw_gpus()
    for figure, value in zip(FIGURES, known, strict=True):
        draft.settle_figure(figure, value)
    draft.settle_gpu_type()
    draft.settle_disk(capacity)

    spec = stand_in(machine_set).spec
    # A later entry outranks an earlier one. The template's labels are put on the Node over the cloud's.
    labels = draft.unclaimed_labels(capacity.labels, spec.metadata.labels) if capacity else []
    if is_pinned(machine_set):  # the cloud is not asked, so what it last said stays
        labels += [entry for entry in draft.own_entries(keys.LABELS) if entry.startswith(WELL_KNOWN)]
    labels += [f"{key}={value}" for key, value in spec.metadata.labels.items()]
    if capacity and capacity.architecture:
        labels.append(f"{keys.ARCHITECTURE_LABEL}={capacity.architecture}")
    elif capacity is None:
        # The architecture of the last known type stays, like its figures.
        labels[:0] = [entry for entry in draft.own_entries(keys.LABELS) if _name(entry) == keys.ARCHITECTURE_LABEL]
    # With a startup taint listed, the autoscaler would find that no pod fits a new Node, and never add one.
    lasting = [taint for taint in spec.taints if not is_startup_taint(taint.key, named)]
    taints = [f"{taint.key}={taint.value}:{taint.effect}" for taint in lasting]
    draft.settle_list(keys.LABELS, labels, _name, prevail=capacity is not None)
    draft.settle_list(keys.TAINTS, taints, _name_and_effect, prevail=capacity is not None)
    return draft.revision()


class _Draft:
    """Annotations being revised. One of them records which values are ours, each under its key's last segment."""

    def __init__(self, annotations: Mapping[str, str]) -> None:
        self._annotations = dict(annotations)
        self._overridden: list[str] = []
        self._problems: list[str] = []
        self._reserved = dict(self._reservations())
        try:
            self._was_ours = msgspec.json.decode(annotations.get(keys.APPLIED, "{}"), type=dict[str, str])
        except msgspec.DecodeError:
            self._was_ours = {}
        self._ours = {_short(key): value for key, value in annotations.items() if self._is_ours(key)}

    def settle_figure(self, figure: Figure, known: int | None) -> None:
        if known is not None:
            self._prevail(figure.old_key, str(known))
        amount = self._read(figure.old_key, figure.parse_old)
        follows = known is not None or not self._annotations.get(figure.new_key) or self._is_ours(figure.new_key)
        if amount is not None and follows:
            self._write(figure.new_key, _quantity(self._unreserved(figure.new_key, Decimal(amount) * figure.unit)))
        self._read(figure.new_key, figure.parse_new)

    def withdraw_gpus(self) -> None:
        """Remove a count of GPUs that we took from a former type, since it says nothing of this one."""
        if self._is_ours(keys.GPU):
            for key in filter(self._is_ours, (keys.GPU, keys.GPU_COUNT)):
                del self._annotations[key], self._ours[_short(key)]
            if keys.GPU_COUNT not in self._annotations and self._annotations.get(keys.GPU_TYPE) in ("", USUAL_GPU_TYPE):
                del self._annotations[keys.GPU_TYPE]

    def settle_gpu_type(self) -> None:
        """Write the usual GPU type. Any other stays, since no catalogue names what a device plugin offers."""
        count = parse_count(self._annotations.get(keys.GPU_COUNT, ""))
        written = self._annotations.get(keys.GPU_TYPE, "")
        if count is not None and written in ("", USUAL_GPU_TYPE):
            self._annotations[keys.GPU_TYPE] = USUAL_GPU_TYPE if count else ""

    def settle_disk(self, capacity: Capacity | None) -> None:
        """Write the disk's size, unless the user has: the kubelet's directory may be on another disk."""
        if capacity and (self._is_ours(keys.DISK) or not self._annotations.get(keys.DISK)):
            if capacity.disk_gib:
                size = self._unreserved(keys.DISK, Decimal(capacity.disk_gib * GIB))
                self._write(keys.DISK, _quantity(size) if size % GIB else f"{int(size / GIB)}Gi")
            elif self._is_ours(keys.DISK):
                del self._annotations[keys.DISK], self._ours[_short(keys.DISK)]
        self._read(keys.DISK, parse_quantity)

    def unclaimed_labels(self, of_cloud: Mapping[str, str], of_template: Mapping[str, str]) -> list[str]:
        """Return the cloud's labels that the user has not given, and note each that the user gave another value."""
        ours = self.own_entries(keys.LABELS)
        theirs = {
            _name(entry): entry for entry in _entries(self._annotations.get(keys.LABELS, "")) if entry not in ours
        }
        entries = {name: f"{name}={value}" for name, value in of_cloud.items() if name not in of_template}
        for name in sorted(entries.keys() & theirs.keys()):
            if theirs[name] != entries[name]:
                self._problems.append(
                    f"the annotation {keys.LABELS} has {theirs[name]}, but Nodes get {entries[name]}: remove it"
                )
        return [entry for name, entry in entries.items() if name not in theirs]

    def own_entries(self, key: str) -> list[str]:
        ours = _entries(self._was_ours.get(_short(key), ""))
        return [entry for entry in _entries(self._annotations.get(key, "")) if entry in ours]

    def settle_list(self, key: str, wanted: Iterable[str], identity: Callable[[str], str], *, prevail: bool) -> None:
        """Replace the entries that we wrote before. `prevail` says that ours win where the user has one too."""
        present, previous = _entries(self._annotations.get(key, "")), self.own_entries(key)
        theirs = {identity(entry): entry for entry in present if entry not in previous}
        # A comma would begin another entry. Kubernetes allows none in a label or a taint.
        ours = {identity(entry): entry for entry in wanted if "," not in entry}
        for name in sorted(theirs.keys() & ours.keys()):
            if not prevail:
                del ours[name]
            elif theirs[name] != ours[name]:
                self._overridden.append(f"{theirs[name]} in {key} with {ours[name]}")
        merged = sorted((theirs | ours).values())
        if prevail or merged != sorted(present):
            _put(self._annotations, key, ",".join(merged))
        _put(self._ours, _short(key), ",".join(sorted(ours.values())))

    def revision(self) -> Revision:
        record = msgspec.json.encode(self._ours, order="sorted").decode() if self._ours else ""
        _put(self._annotations, keys.APPLIED, record)
        return Revision(self._annotations, self._overridden, self._problems)

    def _is_ours(self, key: str) -> bool:
        tracked = key == keys.DISK or any(key in (figure.old_key, figure.new_key) for figure in FIGURES)
        return tracked and key in self._annotations and self._annotations[key] == self._was_ours.get(_short(key))

    def _prevail(self, key: str, value: str) -> None:
        if (written := self._annotations.get(key, value)) != value and not self._is_ours(key):
            self._overridden.append(f"{key} {written!r} with {value!r}")
        self._write(key, value)

    def _write(self, key: str, value: str) -> None:
        self._annotations[key] = self._ours[_short(key)] = value

    def _read(self, key: str, parse: Callable[[str], Decimal | int | None]) -> Decimal | int | None:
        text = self._annotations.get(key, "")
        amount = parse(text)
        if text and amount is None:
            form = "a whole number" if parse is parse_count else "a quantity, such as 4, 500m or 16Gi"
            self._problems.append(f"the annotation {key} is {text!r}: write {form}")
        return amount

    def _reservations(self) -> Iterator[tuple[str, Decimal]]:
        for entry in _entries(self._annotations.get(keys.RESERVED, "")):
            resource, _, text = entry.partition("=")
            key, amount = RESERVABLE.get(resource.strip().lower()), parse_quantity(text.strip())
            if key is None or amount is None:
                self._problems.append(f"the annotation {keys.RESERVED} has {entry!r}: write it as cpu=500m,memory=1Gi")
            else:
                yield key, amount

    def _unreserved(self, key: str, whole: Decimal) -> Decimal:
        if key in self._reserved and self._reserved[key] >= whole:
            self._problems.append(f"the annotation {keys.RESERVED} leaves no {_short(key)} for pods: reserve less")
            return whole
        return whole - self._reserved.get(key, 0)


def _entries(text: str) -> list[str]:
    return [entry for part in text.split(",") if (entry := part.strip())]


def _name(label: str) -> str:
    return label.partition("=")[0]


def _name_and_effect(taint: str) -> str:
    label, _, effect = taint.partition(":")
    return f"{_name(label)}:{effect}"


def _short(key: str) -> str:
    return key.rpartition("/")[2]


def _quantity(amount: Decimal) -> str:
    return str(int(amount)) if amount == int(amount) else f"{int(amount * 1000)}m"


def _put(mapping: dict[str, str], key: str, value: str) -> None:
    if value:
        mapping[key] = value
    else:
        mapping.pop(key, None)
