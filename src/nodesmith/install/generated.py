"""Bringing the manifests in `openshift/` into line with the config, without losing what the user made of them.

The record holds each manifest as it was generated. So an untouched file is written anew, an edit is kept, and a field
that both the user and the config have changed is refused. Before a file that may hold edits is rewritten, which would
drop its comments, a copy is kept.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nodesmith.api.controlplane import MACHINE_TYPE
from nodesmith.api.core import Json
from nodesmith.api.manifests import files_in
from nodesmith.deploy import as_yaml
from nodesmith.differences import fields_between
from nodesmith.install import manifests
from nodesmith.install.directory import CONTROL_PLANE_FILE, Directory, read_objects, write_private
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.merge import merge
from nodesmith.install.progress import Progress
from nodesmith.install.records import Generated, identity, read_record
from nodesmith.install.written import is_kubeadms, is_unedited_format_1
from nodesmith.specs.model import lookup

START_OVER = "move the file out of the folder to have it written anew"


@dataclass(frozen=True)
class File:
    """A manifest file as it is on disk."""

    objects: list[Json]
    content: bytes

    def is_just(self, body: Json) -> bool:
        """Return whether it is this object as we write it, without so much as a comment."""
        return self.content == as_yaml([body]).encode()

    def version_of(self, body: Json) -> Json | None:
        """Return the object that stands for this one, which the user may have renamed."""
        of_its_kind = [other for other in self.objects if other["kind"] == body["kind"]]
        for other in of_its_kind:
            if identity(other) == identity(body):
                return other
        return of_its_kind[0] if of_its_kind else None


@dataclass
class Revision:
    """What is to become of the folder. Its keys and lists are names of files."""

    wanted: Mapping[str, Json]
    writes: dict[str, list[Json]] = field(default_factory=dict)
    deletions: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[tuple[str, str]] = field(default_factory=list)
    refusals: list[tuple[str, str]] = field(default_factory=list)


def revise(directory: Directory, infra_id: str, wanted: Mapping[str, Json], *, launching: bool) -> Revision:
    """Decide what to write, changing nothing. Raises ConfigurationError where an edit would be lost."""
    record = read_record(Generated, directory.generated, infra_id)
    files = {path.name: File(_bodies_in(path), path.read_bytes()) for path in directory.machine_files()}
    if record:
        revision = _with_record(record.files, files, wanted)
    else:
        revision = _without_record(files, wanted, launching=launching)
    if launching:
        _check_masters(revision, files)
        _check_duplicates(revision, directory.machine_manifests)
    if revision.refusals:
        details = [f"{directory.machine_manifests / name}: {problem}" for name, problem in revision.refusals]
        raise ConfigurationError("edits to the manifests do not go with the config, so no file was changed", details)
    return revision


def carry_out(revision: Revision, directory: Directory, infra_id: str, progress: Progress, *, dry_run: bool) -> None:
    """Report the revision and, unless this is a dry run, write it and its record."""
    folder = directory.machine_manifests
    for name, note in revision.notes:
        progress.say(f"{folder / name}: {note}")
    for name, warning in revision.warnings:
        progress.warn(f"{folder / name}: {warning}")
    if dry_run:
        for verb, names in (("write", revision.writes), ("delete", revision.deletions)):
            for name in names:
                progress.plan(f"{verb} {folder / name}")
        return
    for name in revision.copies:
        _copy(folder / name, directory, progress)
    for name, objects in revision.writes.items():
        write_private(folder / name, as_yaml(objects).encode())
    for name in revision.deletions:
        (folder / name).unlink()
    Generated(infra_id=infra_id, files=dict(revision.wanted)).write(directory.generated)


def copy_edits(directory: Directory, infra_id: str, progress: Progress) -> None:
    """Keep a copy of each manifest, unless the record shows that it is as it was generated."""
    try:
        record = read_record(Generated, directory.generated, infra_id)
    except ConfigurationError:
        record = None
    bases = record.files if record else {}
    for path in directory.machine_files():
        if path.name not in bases or not File([], path.read_bytes()).is_just(bases[path.name]):
            _copy(path, directory, progress)


def _copy(path: Path, directory: Directory, progress: Progress) -> None:
    copy = _unused(directory.earlier_manifests / path.name)
    write_private(copy, path.read_bytes())
    progress.say(f"{path}: a copy of it as it was is in {copy}")


def _with_record(bases: Mapping[str, Json], files: Mapping[str, File], wanted: Mapping[str, Json]) -> Revision:
    """Merge the change from each recorded manifest to the wanted one into its file."""
    revision = Revision(wanted)
    # Files are numbered, so a set moves to another when a zone before it is added or removed.
    sources = {identity(base): name for name, base in bases.items() if name in files}
    for name, new in wanted.items():
        if name in files and name not in bases and files[name].objects != [new]:
            revision.refusals.append((name, "is yours, and the config now gives a file of this name: rename it"))
        elif source := sources.pop(identity(new), None):
            _merge_file(revision, source, name, bases[source], files[source])
        else:
            revision.writes[name] = [new]
    for name in sources.values():
        if not files[name].is_just(bases[name]):
            problem = "was edited, and the config no longer gives its object: rename the file to keep it, or delete it"
            revision.refusals.append((name, problem))
    revision.deletions = [name for name in bases if name in files and name not in wanted]
    return revision


def _merge_file(revision: Revision, source: str, name: str, base: Json, file: File) -> None:
    """Add to the revision what becomes of one object, which is in the file `source` and is to be in `name`."""
    new, current = revision.wanted[name], file.version_of(base)
    merged, conflicts = merge(base, current, new)
    for conflict in conflicts:
        problem = f"{conflict or 'the object'}: was edited, and the config or a flag now changes it too"
        revision.refusals.append((source, f"{problem}; make them agree, or {START_OVER}"))
    if merged != current:
        revision.notes.append((name, f"follows the config in {fields_between(current, merged)}"))
    if merged != new:
        revision.notes.append((name, f"keeps its own {fields_between(new, merged)}"))
    if merged != current or source != name:
        revision.writes[name] = [merged if body is current else body for body in file.objects]
        if not file.is_just(base):
            revision.copies.append(source)


def _without_record(files: Mapping[str, File], wanted: Mapping[str, Json], *, launching: bool) -> Revision:
    """Revise files from openshift-install, or from a release that kept no record.

    They may be edited, or merely out of date. `create manifests` was asked for our manifests, so it replaces them.
    `create cluster` replaces only the masters'.
    """
    revision = Revision(wanted, writes={name: [new] for name, new in wanted.items() if name not in files})
    for name, file in files.items():
        new = wanted.get(name)
        is_ours = new or manifests.is_generated(name) or any(map(is_kubeadms, file.objects))
        if not is_ours or file.objects == [new]:
            continue
        # Beside the masters' Secret, a set without the annotation is the user's opt-out, and no earlier release's.
        is_earlier_set = name == CONTROL_PLANE_FILE and manifests.MASTERS_SECRET_FILE not in files
        if launching and new and is_earlier_set and _carry_set_forward(revision, file, new):
            continue
        is_unedited = new and len(file.objects) == 1 and is_unedited_format_1(file.objects[0], new)
        difference = "is as an earlier release wrote it" if is_unedited else _difference(file, new)
        if launching and not (is_unedited or manifests.is_masters(name)):
            advice = f"nothing records whether you edited it, so it is kept; if you did not, {START_OVER}"
            revision.warnings.append((name, f"{difference}; {advice}"))
            continue
        if not is_unedited:
            revision.copies.append(name)
        revision.warnings.append((name, f"{difference}, and is {'replaced' if new else 'removed'}"))
        if new:
            revision.writes[name] = [new]
        else:
            revision.deletions.append(name)
    return revision


def _carry_set_forward(revision: Revision, file: File, new: Json) -> bool:
    """Give an earlier release's ControlPlaneMachineSet what it needs to manage etcd, and say whether it lacked any.

    Its template stays, so that no master is rolled, unless it names no failure domains and would gather them in one.
    """
    if (old := file.version_of(new)) is None:
        return False
    domains = ("spec", "template", MACHINE_TYPE, "failureDomains")
    metadata, spec = dict(old["metadata"]), dict(old.get("spec") or {})
    if lookup(new, *domains) and not lookup(old, *domains):
        spec["template"] = new["spec"]["template"]
    if manifests.is_managed(new):
        metadata["annotations"] = (metadata.get("annotations") or {}) | new["metadata"]["annotations"]
        spec["state"] = new["spec"]["state"]
    if (forward := old | {"metadata": metadata, "spec": spec}) == old:
        return False
    revision.notes.append((CONTROL_PLANE_FILE, f"follows this release in {fields_between(old, forward)}"))
    revision.writes[CONTROL_PLANE_FILE] = [forward if body is old else body for body in file.objects]
    revision.copies.append(CONTROL_PLANE_FILE)
    return True


def _difference(file: File, new: Json | None) -> str:
    if new and (fields := fields_between(file.version_of(new), new)):
        return f"differs from the config in {fields}"
    return "holds what the config does not give"


def _check_masters(revision: Revision, files: Mapping[str, File]) -> None:
    """Refuse an edit to a master's Machine, which must describe the instance that is launched from the config."""
    for name in filter(manifests.is_masters, revision.wanted):
        new = revision.wanted[name]
        kept = File(revision.writes[name], b"") if name in revision.writes else files.get(name)
        if kept and (fields := fields_between(_launched_from(new), _launched_from(kept.version_of(new)))):
            problem = f"{fields}: was edited, but masters are launched from the config; set it there, and {START_OVER}"
            revision.refusals.append((name, problem))


def _check_duplicates(revision: Revision, folder: Path) -> None:
    """Refuse two versions of one object. Every file is applied, so a backup would override the generated one."""
    contents = dict(revision.writes)
    for path in files_in([folder]) if folder.is_dir() else ():
        name = str(path.relative_to(folder))
        if name not in contents and name not in revision.deletions:
            contents[name] = _bodies_in(path)
    first: dict[str, tuple[str, Json]] = {}
    for name in sorted(contents, key=lambda name: name not in revision.wanted):  # ours first
        for body in contents[name]:
            other_name, other = first.setdefault(identity(body), (name, body))
            if other != body:
                problem = f"defines {body['kind']} {lookup(body, 'metadata', 'name')}, and so does {other_name}"
                revision.refusals.append((name, f"{problem}: rename the object, or move the file out of the folder"))


def _bodies_in(path: Path) -> list[Json]:
    return [manifest.body for manifest in read_objects([path])]


def _launched_from(machine: Json | None) -> Json:
    """Return only the fields that a launch reads."""
    name, spec = lookup(machine, "metadata", "name"), lookup(machine, "spec", "providerSpec")
    return {"metadata": {"name": name}, "spec": {"providerSpec": spec}}


def _unused(path: Path) -> Path:
    numbered = (path.with_suffix(f".{number}.yaml") for number in itertools.count(1))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())
