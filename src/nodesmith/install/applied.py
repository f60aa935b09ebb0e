"""Bringing a cluster's objects into line with the installer's inputs, without undoing what was done in the cluster.

The record holds each object as it was last applied. One whose input has not changed since is not even read. Of the
others, only the changed fields are written, and only where nobody else has changed them too.
"""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from nodesmith.api.core import Json
from nodesmith.api.keys import LAST_APPLIED_ANNOTATION
from nodesmith.differences import fields_between
from nodesmith.install import workers
from nodesmith.install.api import NewCluster
from nodesmith.install.errors import BootstrapError
from nodesmith.install.manifests import provider_spec_of
from nodesmith.install.merge import merge, next_base
from nodesmith.install.progress import Progress
from nodesmith.install.records import Applied, identity
from nodesmith.kube.errors import ApiError, Conflict
from nodesmith.kube.meta import merge_patch, shortfall
from nodesmith.specs.model import text_at, without

APPLY_MINUTES = 10
MALFORMED = (400, 422)
IMMUTABLE = ("field is immutable", "cannot change roleRef")
# Machines come before what would make more of them, and webhooks after all that they would judge, since nothing
# serves them yet.
RANKS = {"Namespace": -2, "CustomResourceDefinition": -1, "Machine": 1, "MachineSet": 2, "ControlPlaneMachineSet": 2}
RANKS["MachineHealthCheck"] = 2
RANKS |= dict.fromkeys(("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"), 3)
# Deleting one of these takes along what others have put in it, or the control plane.
HOLDERS = (
    "Namespace",
    "CustomResourceDefinition",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ControlPlaneMachineSet",
)
OUR_MANAGER = "nodesmith"  # the API server takes it from the client's User-Agent


class Applier:
    """Applies objects to the cluster, and keeps the record of them.

    With `dry_run` it only reads. `is_new` says that the cluster has yet to finish its bootstrap.
    """

    def __init__(
        self, cluster: NewCluster, record: Applied, path: Path, progress: Progress, *, dry_run: bool, is_new: bool
    ) -> None:
        self._cluster = cluster
        self._record = record
        self._path = path
        self._progress = progress
        self._dry_run = dry_run
        self._is_new = is_new

    async def converge(self, objects: Sequence[Json]) -> None:
        """Apply what has changed, delete what is no longer given, and replace the workers that cannot have worked."""
        wanted = {identity(body): _plain(body) for body in objects}
        recorded = self._record.objects
        pending = [body for key, body in wanted.items() if recorded.get(key) != _masked(body)]
        pending.sort(key=_rank)
        staying = {*wanted, *self._record.cloud_inputs}
        dropped = [base for key, base in recorded.items() if base and key not in staying]
        dropped.sort(key=_rank)

        async def obstacle() -> str | None:
            try:
                if problem := await self._apply_all(pending):
                    return problem
                while dropped:
                    await self._drop(dropped[-1])
                    del recorded[identity(dropped.pop())]
                return await workers.replace_outdated(self._cluster, self._record.outdated, self._act)
            finally:
                self._save()

        if pending or dropped or self._record.outdated:
            goal = "the network plugin, nodesmith and the Machines to be applied"
            await self._cluster.until(goal, APPLY_MINUTES, obstacle, BootstrapError)

    async def _apply_all(self, pending: list[Json]) -> str | None:
        """Apply the objects in order, removing each from `pending`, and return the last problem if there is one.

        An object that must wait, for its kind or its namespace, holds up later ranks but none of its own.
        """
        problem, rank = None, 0
        for body in list(pending):
            if problem and _rank(body) > rank:
                break
            try:
                self._record.objects[identity(body)] = await self._apply(body)
                pending.remove(body)
            except ApiError as error:
                problem, rank = f"{_title(body)}: {error}", _rank(body)
                if error.status in MALFORMED:
                    raise BootstrapError(f"{problem}; correct it, and run the same command again") from None
        return problem

    async def _apply(self, new: Json) -> Json | None:
        """Apply one object, and return what to record of it.

        That lacks any change which was held back, so that the next run reports it again.
        """
        key, live = identity(new), await self._cluster.find(new)
        if key not in self._record.objects:
            return await self._add(live, new)
        base = self._record.objects[key]
        if not live or text_at(live, "metadata", "deletionTimestamp"):
            state = "was deleted in the cluster" if base else "is not in the cluster, and may have been deleted"
            advice = "" if new["kind"] == "Machine" else ": if you want it, apply it with kubectl"
            self._progress.warn(f"{_title(new)} {state}, so it is not created{advice}")
            return _masked(new)
        if base:
            return await self._update(base, live, new)
        return await self._adopt(live, new)

    async def _add(self, live: Json, new: Json) -> Json | None:
        """Apply an object that the record does not have."""
        if text_at(live, "metadata", "deletionTimestamp"):
            raise Conflict(409, "its predecessor is still being deleted")
        if live:  # it is kubeadm's, or a run was killed before it could record it
            return await (self._lay_over(live, new) if self._is_new else self._adopt(live, new))
        if self._act("create", _title(new)):
            await self._cluster.create(new)
        return _masked(new)

    async def _adopt(self, live: Json, new: Json) -> Json | None:
        """Take over an object with no recorded base. The API server's list of its writers tells if it was edited."""
        if new["kind"] == "Machine":
            return new
        if not _has_other_writers(live):
            return await self._lay_over(live, new)
        if fields := fields_between(_content(live), await self._overlaid(live, new)):
            self._progress.warn(f"{_title(new)} was edited in the cluster, and keeps its own {fields}")
        return _masked(new)

    async def _lay_over(self, live: Json, new: Json) -> Json | None:
        """Write the manifest's fields over the live object's, and keep its other fields."""
        wanted = await self._overlaid(live, new)
        written = await self._write(live, wanted)
        return _masked(new) if written == wanted else None

    async def _overlaid(self, live: Json, new: Json) -> Json:
        """Return the content that the object would have with the manifest laid over it."""
        patch = shortfall(live, _content(new))
        return _content(await self._cluster.patch(live, patch, dry_run=True) if patch else live)

    async def _update(self, base: Json, live: Json, new: Json) -> Json | None:
        """Merge the change from `base` to `new` into the live object, or replace it if it cannot be changed."""
        if new["kind"] == "Machine" and provider_spec_of(base) != provider_spec_of(new):
            return await self._replace(base, live, new, "its instance cannot be changed")
        try:
            wanted = await self._as_stored(live, new)
        except ApiError as error:
            if not any(words in str(error) for words in IMMUTABLE):
                raise
            return await self._replace(base, live, new, "a field of it cannot be changed")
        earlier = await self._base_as_stored(base, live, new)
        merged, conflicts = merge(earlier, _content(live), wanted)
        for field in conflicts:
            self._progress.warn(
                f"{_title(new)}: {field} was changed in the cluster, and keeps that value: set it there with kubectl"
            )
        reached = next_base(earlier, await self._write(live, merged), wanted)
        if reached == wanted:
            return _masked(new)
        names = without(new["metadata"], "labels", "annotations")
        return _masked(new | reached | {"metadata": names | reached["metadata"]})

    async def _write(self, live: Json, wanted: Json) -> Json:
        """Patch the object to have this content, but never scale away a Node. Return the content that was written."""
        if await workers.shrinks_with_nodes(self._cluster, live, wanted):
            now, then = live["spec"]["replicas"], wanted["spec"].get("replicas")
            wanted = wanted | {"spec": wanted["spec"] | {"replicas": now}}
            problem = f"spec.replicas stays {now}, since {then} could delete a working Node"
            self._progress.warn(f"{_title(live)}: {problem}: scale it with kubectl")
        if patch := merge_patch(_content(live), wanted):
            self._record.outdated += await workers.outdated_by(self._cluster, live, wanted)
            self._save()
            if self._act("update", f"{_title(live)}: {fields_between(_content(live), wanted)}"):
                await self._cluster.patch(live, patch)
        return wanted

    async def _replace(self, base: Json, live: Json, new: Json, why: str) -> Json | None:
        if reason := await self._reason_to_keep(base, live):
            self._progress.warn(f"{_title(new)} stays as it is, since {why} and {reason}: replace it yourself")
            return base
        await self._cluster.check_successor(new)
        if not self._act("replace", _title(new)):
            return base
        await self._cluster.remove(live)
        del self._record.objects[identity(new)]
        self._save()
        return await self._add(await self._cluster.find(new), new)

    async def _drop(self, base: Json) -> None:
        """Delete an object that is no longer given, unless that could do harm."""
        live = await self._cluster.find(base)
        if not live:
            return
        # A manifest may come to spell the same object differently, as with a namespace on a kind that has none.
        for key, other in self._record.objects.items():
            if not other or key == identity(base) or _title(other) != _title(base):
                continue
            if _uid(await self._cluster.find(other)) == _uid(live):
                return
        reason = await self._reason_to_keep(base, live)
        # A forgotten flag or a half-saved file looks just like a wish to remove the network plugin.
        if not reason and await workers.may_be_in_use(self._cluster, live):
            reason = "a Node is Ready, and may need it"
        if reason:
            self._progress.warn(f"{_title(base)} is no longer given, but stays, since {reason}: delete it yourself")
        elif self._act("delete", _title(base)):
            await self._cluster.remove(live)

    async def _reason_to_keep(self, base: Json, live: Json) -> str:
        """Return why the object must not be deleted; empty if it may be."""
        if live["kind"] in HOLDERS:
            return "deleting it would delete what it holds"
        reason = await workers.reason_to_keep(self._cluster, live)
        if reason or live["kind"] == "Machine":  # the controllers write to its spec
            return reason
        # Metadata does not count, since controllers keep notes in annotations.
        earlier, current = await self._base_as_stored(base, live, live), _content(live)
        return "" if without(earlier, "metadata") == without(current, "metadata") else "it was edited in the cluster"

    async def _base_as_stored(self, base: Json, live: Json, new: Json) -> Json:
        try:
            return await self._as_stored(live, _unmasked(base, [live, new]))
        except ApiError as error:
            if error.status not in (*MALFORMED, 403):
                raise
            return _content(base)

    async def _as_stored(self, live: Json, body: Json) -> Json:
        """Return the content with the server's defaults and spelling, so that neither is taken for an edit."""
        if body["kind"] == "Secret" and body.get("type", "Opaque") == live["type"]:
            return _content({"type": live["type"]} | body)
        return _content(await self._cluster.preview(live, body))

    def _act(self, verb: str, subject: str) -> bool:
        """Tell of a change, and return whether to make it."""
        if self._dry_run:
            self._progress.plan(f"{verb} {subject}")
        elif self._is_new and verb == "create":
            self._progress.detail(f"creating {subject}")
        else:
            self._progress.say(f"{verb.removesuffix('e')}ing {subject}")
        return not self._dry_run

    def _save(self) -> None:
        if not self._dry_run:
            self._record.write(self._path)


def _content(body: Json) -> Json:
    """Return the fields that a manifest sets."""
    metadata = {key: body["metadata"][key] for key in ("labels", "annotations") if body["metadata"].get(key)}
    rest = {key: value for key, value in body.items() if key not in ("apiVersion", "kind", "status")}
    return rest | {"metadata": metadata}


def _plain(body: Json) -> Json:
    """Return a Secret with all its values in `data`, where the server stores them and the record masks them."""
    if body["kind"] != "Secret":
        return body
    annotations = body["metadata"].get("annotations")
    if isinstance(annotations, dict):  # an exported Secret repeats its values there
        body = body | {"metadata": body["metadata"] | {"annotations": without(annotations, LAST_APPLIED_ANNOTATION)}}
    text = body.get("stringData")
    if not isinstance(text, dict):
        return body
    encoded = {key: base64.b64encode(str(value).encode()).decode() for key, value in text.items()}
    return without(body, "stringData") | {"data": (body.get("data") or {}) | encoded}


def _masked(body: Json) -> Json:
    """Return the object as it is recorded, with no value of a Secret."""
    if body["kind"] != "Secret" or not isinstance(body.get("data"), dict):
        return body
    return body | {"data": {key: _digest(value) for key, value in body["data"].items()}}


def _unmasked(base: Json, others: Sequence[Json]) -> Json:
    """Put back each value that one of the others still has. A digest that stays differs from them all, as it should."""
    if base["kind"] != "Secret" or not base.get("data"):
        return base
    known = {}
    for other in others:
        for value in (other.get("data") or {}).values():
            known[_digest(value)] = value
    return base | {"data": {key: known.get(digest, digest) for key, digest in base["data"].items()}}


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()


def _has_other_writers(live: Json) -> bool:
    entries = live["metadata"].get("managedFields") or ()
    return any(entry.get("manager") != OUR_MANAGER and entry.get("subresource") != "status" for entry in entries)


def _title(body: Json) -> str:
    return f"{body['kind']} {body['metadata']['name']}"


def _uid(body: Json) -> str | None:
    return text_at(body, "metadata", "uid")


def _rank(body: Json) -> int:
    return RANKS.get(body["kind"], 0)
