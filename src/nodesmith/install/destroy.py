"""`destroy bootstrap` and `destroy cluster`."""

import contextlib
import json
import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from nodesmith.clock import Clock
from nodesmith.cloud.errors import CloudError
from nodesmith.install import platforms
from nodesmith.install.assembly import patiently
from nodesmith.install.boot.ignition import BOOTSTRAP
from nodesmith.install.config.model import MASTER, WORKER, Config
from nodesmith.install.config.reader import read_config
from nodesmith.install.directory import Directory, read_mapping, read_one, write_private
from nodesmith.install.errors import ConfigurationError, InfrastructureError, InstallError
from nodesmith.install.generated import copy_edits
from nodesmith.install.identity import Metadata, checked_infra_id, is_named_after
from nodesmith.install.keeping import Marks, Verdict, decide
from nodesmith.install.marks import ask_cluster, read_marks, write_marks
from nodesmith.install.options import DestroyOptions
from nodesmith.install.progress import Progress, busy
from nodesmith.install.records import Attempts, read_record
from nodesmith.install.removal import Removal
from nodesmith.install.sweeper import Leftover, Target
from nodesmith.standalone import StandaloneEnvironment

KEPT = "kept"  # in the install directory: a folder for each destroyed cluster whose data was kept
SUPERSEDED = ".nodesmith-superseded"  # in such a folder, once another cluster of the directory has been destroyed

Listing = Callable[[], Awaitable[Sequence[Leftover]]]


class Scope(StrEnum):
    """What is destroyed, as messages call it."""

    BOOTSTRAP = "the bootstrap resources"
    CLUSTER = "the cluster"


async def destroy(
    scope: Scope,
    directory: Directory,
    options: DestroyOptions,
    clock: Clock,
    progress: Progress,
    *,
    confirm: Callable[[str], bool] | None,
) -> None:
    """Remove all of the scope that is not marked to be kept.

    `confirm` is asked once the plan is shown. Without it, neither happens.
    """
    home = _home(directory, options.infra_id)
    stored = Metadata.read(home.metadata)
    target = _target(home, _config(directory), stored, options)
    target = replace(target, unstarted=_unstarted(home, target.infra_id))
    owns_directory = scope is Scope.CLUSTER and stored is not None
    subject = f"{scope} {target.infra_id}"
    async with contextlib.AsyncExitStack() as stack:
        env = StandaloneEnvironment(clock, target.infra_id)
        sweeper = platforms.sweeper_of(target.platform)(target, env)
        stack.push_async_callback(sweeper.close)
        stack.push_async_callback(env.close)
        listing = sweeper.cluster_leftovers if scope is Scope.CLUSTER else sweeper.bootstrap_leftovers
        # The last things that an interrupted install made may not show until then.
        lagging = scope is Scope.CLUSTER and home.unfinished.exists() and not options.dry_run
        read_lag = platforms.builder_of(target.platform).read_lag if lagging else 0
        caught_up = clock.monotonic() + read_lag

        async def let_reads_catch_up() -> None:
            with busy(progress, target.infra_id, "waiting for the cloud's listings to catch up"):
                await clock.sleep(caught_up - clock.monotonic())

        leftovers = await _first_listing(target, clock, listing)
        if lagging and not leftovers:  # or else what shows later would be removed without the question
            await let_reads_catch_up()
            leftovers = await _first_listing(target, clock, listing)
        marks = await _marks(home, target, leftovers, options, clock, progress) if owns_directory else Marks()
        sweep = _Sweep(listing, leftovers, marks, options.delete_kept)
        if not leftovers:
            progress.say(f"found no cloud resources of {subject}")
        if not _is_agreed(sweep.verdict, subject, options, progress, confirm):
            return
        if leftovers and owns_directory:
            sweep.record_in(home.destroying)
        removal = Removal(sweep.steps, clock, progress, options.timeout)
        await removal.run(sweep.verdict.steps)
        if lagging and leftovers:
            await let_reads_catch_up()
            await removal.run(await removal.look([]))
    if owns_directory:
        _tidy(home, directory, target.infra_id, sweep.verdict, progress)
    if sweep.verdict.kept:
        _tell_kept(sweep.verdict, _command(scope, directory, target, options), options, progress)
    if leftovers:
        progress.say(f"destroyed {subject}{', except for the resources that are kept' if sweep.verdict.kept else ''}")


class _Sweep:
    """Lists what is left, and holds the latest verdict on it."""

    def __init__(self, listing: Listing, leftovers: Sequence[Leftover], marks: Marks, delete_kept: bool) -> None:
        self._listing = listing
        self._delete_kept = delete_kept
        self._marks = marks.with_disks(leftovers)
        self._record: Path | None = None
        self.verdict = decide(leftovers, self._marks, delete_kept=delete_kept)

    def record_in(self, path: Path) -> None:
        """Store the marks, now and whenever more are seen, since an interrupted run may be the last to see them."""
        self._record = path
        write_marks(path, self._marks)

    async def steps(self) -> Sequence[Leftover]:
        """List again, and return what is to be removed now."""
        leftovers = await self._listing()
        known = self._marks
        self._marks = known.with_disks(leftovers)
        if self._record and self._marks != known:
            write_marks(self._record, self._marks)
        self.verdict = decide(leftovers, self._marks, delete_kept=self._delete_kept)
        return self.verdict.steps


async def _first_listing(target: Target, clock: Clock, listing: Listing) -> Sequence[Leftover]:
    try:
        return await patiently(clock, listing)
    except CloudError as error:
        raise InfrastructureError(f"{target.platform}: {error.reason}: {error}") from None


async def _marks(
    home: Directory,
    target: Target,
    leftovers: Sequence[Leftover],
    options: DestroyOptions,
    clock: Clock,
    progress: Progress,
) -> Marks:
    """Return what an earlier destroy noted, with the cluster's own answer if it matters and the cluster gives one."""
    marks = read_marks(home.destroying)
    if options.delete_kept or not any(leftover.ids for leftover in leftovers):
        return marks
    return marks.with_policies(await ask_cluster(home, target, clock, progress))


def _is_agreed(
    verdict: Verdict, subject: str, options: DestroyOptions, progress: Progress, confirm: Callable[[str], bool] | None
) -> bool:
    """Show the plan where it is wanted, and return whether to carry it out."""
    if options.dry_run or confirm:
        for leftover in sorted(verdict.steps, key=lambda step: (step.order, step.name)):
            progress.plan(f"{leftover.verb} {leftover.name}")
        for name, reason in sorted(verdict.kept.items()):
            progress.plan(f"keep {name}: {reason}")
    if options.dry_run:
        return False
    if verdict.steps and confirm and not confirm(f"Destroy {subject}?"):
        raise InstallError("nothing was destroyed")
    return True


def _tell_kept(verdict: Verdict, command: str, options: DestroyOptions, progress: Progress) -> None:
    lines = {name: f"{name}: {reason}" for name, reason in sorted(verdict.kept.items())}
    marked = [line for name, line in lines.items() if name not in verdict.foreign]
    if marked and options.delete_kept:
        raise InfrastructureError("these are locked; remove the locks, and run the same command again", marked)
    for line in lines.values():
        progress.warn(f"kept {line}")
    if marked:
        progress.warn(f"the kept resources may still cost money; to delete them too, run: {command} --delete-kept")
    if verdict.foreign:
        progress.warn(
            "destroy never deletes resources that may be yours, or what they use;"
            f" once you have moved or deleted yours, remove the rest with: {command}"
        )


def _command(scope: Scope, directory: Directory, target: Target, options: DestroyOptions) -> str:
    """Return the command that destroys this cluster again, even after the directory has been used for another."""
    words = ["nodesmith", "install", "destroy", scope.name.lower(), "--dir", str(directory.root)]
    words += ["--infra-id", target.infra_id]
    if options.platform:
        words += ["--platform", options.platform]
    # Where two platforms spell one key differently, the target's own spelling comes last and wins.
    installers = [*platforms.usable_installers(), platforms.installer_of(target.platform)]
    flag_names = {flag.key: flag.name for installer in installers for flag in installer.destroy_flags}
    given = {flag_names[key]: value for key, value in options.where}
    for name, value in given.items():
        words += [name, value]
    return shlex.join(words)


def _home(directory: Directory, infra_id: str) -> Directory:
    """Return the directory with the cluster's metadata.json. That of a destroyed cluster may have been set aside."""
    aside = {path.parent.name: Directory(path.parent) for path in directory.root.glob(f"{KEPT}/*/metadata.json")}
    current = Metadata.read(directory.metadata)
    if current and infra_id in ("", current.infra_id):
        return directory
    if infra_id or not aside:
        return aside.get(infra_id, directory)
    # Repeating the command that destroyed a later cluster must not delete an earlier one's data.
    is_superseded = any((folder.root / SUPERSEDED).exists() for folder in aside.values())
    if len(aside) > 1 or is_superseded:
        raise ConfigurationError(
            f"earlier destroys kept data for {', '.join(sorted(aside))}: pass one of them as --infra-id"
        )
    return next(iter(aside.values()))


def _tidy(home: Directory, directory: Directory, infra_id: str, verdict: Verdict, progress: Progress) -> None:
    """Free the directory for the next cluster, and keep what a later destroy needs to find this one's data."""
    aside = Directory(directory.root / KEPT / infra_id)
    if not home.destroying.exists():
        progress.warn(
            f"the files in {home.root} are kept, in case these credentials are for another account;"
            " if the cluster is gone, delete them"
        )
        return
    for other in directory.root.glob(f"{KEPT}/*/metadata.json"):
        if other != aside.metadata:
            write_private(other.with_name(SUPERSEDED), b"")
    if verdict.only_data:
        copy_edits(home, infra_id, progress)
    if not verdict.kept:
        _forget(aside)
        _forget(home)
        for folder in (aside.root, aside.root.parent):
            with contextlib.suppress(OSError):
                folder.rmdir()
    elif verdict.only_data and home != aside:
        write_private(aside.destroying, home.destroying.read_bytes())
        write_private(aside.metadata, json.dumps(_without_passwords(read_mapping(home.metadata)), indent=2).encode())
        _forget(home)


def _without_passwords(value: object) -> object:
    """Drop the passwords that openshift-install stores in metadata.json, since our copy may stay for a long time."""
    if isinstance(value, dict):
        return {key: _without_passwords(item) for key, item in value.items() if key.lower() != "password"}
    if isinstance(value, list):
        return [_without_passwords(item) for item in value]
    return value


def _target(
    directory: Directory, config: Config[Any, Any] | None, stored: Metadata | None, options: DestroyOptions
) -> Target:
    """Say which cluster to destroy: by metadata.json, or else by the flags and the config, or else by the flags."""
    if not (stored or options.infra_id):
        raise ConfigurationError(f"{directory.metadata} is missing: check --dir, or pass --infra-id")
    where = dict(options.where)
    if stored:
        if options.infra_id not in ("", stored.infra_id) or options.platform not in ("", stored.platform):
            raise ConfigurationError(
                f"{directory.metadata} is for {stored.infra_id} on {stored.platform}: use another --dir"
            )
        if where:
            raise ConfigurationError(
                f"{directory.metadata} already says where the cluster is: leave out the flags that give its location"
            )
        if config and (config.name, config.platform) != (stored.cluster_name, stored.platform):
            config = None  # it is another cluster's
        return Target(infra_id=stored.infra_id, platform=stored.platform, details=stored.details, config=config)
    infra_id = checked_infra_id(options.infra_id, "--infra-id")
    if config and is_named_after(infra_id, config.name) and options.platform in ("", config.platform):
        details = platforms.installer_of(config.platform).schema.metadata(config, infra_id, "") | where
        return Target(infra_id=infra_id, platform=config.platform, details=details, config=config)
    if options.platform not in platforms.names():
        raise ConfigurationError(f"--platform must be one of {', '.join(platforms.names())}")
    return Target(infra_id=infra_id, platform=options.platform, details=where)


def _config(directory: Directory) -> Config[Any, Any] | None:
    """Return the directory's config, or None if it cannot be read: no fault in it may stop a destroy."""
    try:
        return read_config(read_one(directory.config)).config
    except ConfigurationError:
        return None


def _unstarted(directory: Directory, infra_id: str) -> frozenset[str]:
    """Return the machines whose disks were never used. A damaged record names none, and stops no destroy."""
    try:
        attempts = read_record(Attempts, directory.attempts, infra_id)
    except ConfigurationError:
        return frozenset()
    return frozenset(attempts.unstarted if attempts else ())


def _forget(directory: Directory) -> None:
    """Remove what would give the next cluster this one's id or keys. The config and the user's own files stay."""
    ignition = map(directory.ignition, (BOOTSTRAP, MASTER, WORKER))
    # From this, openshift-install would write the same id and certificates again.
    upstreams_state = directory.root / ".openshift_install_state.json"
    files = [*directory.machine_files(), *ignition, *directory.access_files(), upstreams_state]
    files += [directory.root / SUPERSEDED, *directory.records, directory.launched, directory.unfinished]
    files += [directory.metadata, directory.destroying]  # last, so that an interrupted destroy can be repeated
    for path in files:
        path.unlink(missing_ok=True)
    for folder in (directory.machine_manifests, directory.kubeconfig.parent):
        with contextlib.suppress(OSError):
            folder.rmdir()
