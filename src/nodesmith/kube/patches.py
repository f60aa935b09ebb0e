"""Builds the merge patches that many controllers send. Each function returns None if there is nothing to change."""

import msgspec

from nodesmith.kube.meta import Json, Object, Struct, merge_patch


def status_change(old: Struct, new: Struct) -> Json | None:
    """Return the patch that turns an object's status from `old` into `new`."""
    patch = merge_patch(msgspec.to_builtins(old), msgspec.to_builtins(new))
    return {"status": patch} if patch else None


def with_finalizer(subject: Object, finalizer: str) -> Json | None:
    """Return the patch that adds the finalizer after those that the object has."""
    if finalizer in subject.metadata.finalizers:
        return None
    return {"metadata": {"finalizers": [*subject.metadata.finalizers, finalizer]}}


def without_finalizer(subject: Object, finalizer: str) -> Json | None:
    """Return the patch that removes the finalizer, and keeps the others."""
    if finalizer not in subject.metadata.finalizers:
        return None
    return {"metadata": {"finalizers": [other for other in subject.metadata.finalizers if other != finalizer]}}
