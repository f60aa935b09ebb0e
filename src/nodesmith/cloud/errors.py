"""Why a cloud call failed.

An error's class is its cause, and its fields hold whatever else a caller may act on. The message is for people, and
no code reads it. Messages reach conditions and Events: keep them free of secrets and request ids.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, FrozenInstanceError, dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeVar

from nodesmith.api.findings import FieldPath
from nodesmith.api.reasons import ErrorReason

NOT_A_QUOTA = "no quota is at fault"

SPEC_FIELD: FieldPath = ("spec", "providerSpec", "value")
NAME_FIELD: FieldPath = ("metadata", "name")

# Python, contextlib and asyncio write these on any exception that passes through them.
_BOOKKEEPING = frozenset({"__traceback__", "__cause__", "__context__", "__suppress_context__", "__notes__"})

Cause = TypeVar("Cause", bound="CloudError")


@dataclass(frozen=True, eq=False, repr=False)
class _Facts:
    """The fields of a CloudError. They stand apart because a frozen dataclass would refuse a traceback too."""

    problem: str
    """What went wrong, without the field or the hint."""

    _: KW_ONLY

    field: FieldPath = ()
    """The field at fault, as a path from the Machine's root. It is empty if no one field is."""

    hint: str = ""
    """What the user can do about it, or what happens next."""

    code: str = ""
    """The cloud's own name for the fault. Only that cloud's provider knows what it means."""

    absent: bool = False
    """The cloud itself said that something which the call names does not exist. A proxy's 404 does not count."""

    permission: str = ""
    """What a `Forbidden` call lacks, spelt as in the cloud's table. It is empty if the cloud does not tell."""

    secret: tuple[str, str] | None = None
    """The namespace and name of a Secret that is needed, and does not exist."""

    retry_after: float | None = None
    """The seconds to wait before the next try, if the cloud or the provider knows."""

    ends_attempt: bool = False
    """The provider knows that no try of this launch has given, or will give, a usable instance."""


class CloudError(_Facts, Exception):
    """The root of the five causes. Only `InvalidConfiguration` fails a Machine; the others are retried.

    The message reads `field: problem; hint`. An error is immutable, because a batch or a cache hands the same one to
    every waiter. `dataclasses.replace` gives a changed copy, and keeps the class and every other field.
    """

    reason: ClassVar[ErrorReason]
    may_have_acted: ClassVar[bool] = False

    def __str__(self) -> str:
        return f"{dotted(self.field)}: {self.explanation}" if self.field else self.explanation

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __setattr__(self, name: str, value: object) -> None:
        if name not in _BOOKKEEPING:
            raise FrozenInstanceError(f"cannot assign to {name!r}: use dataclasses.replace")
        Exception.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        # By default `copy` and `pickle` would make the error from its `args`, and then assign to its fields.
        return functools.partial(type(self), **self._facts()), ()

    def _facts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def explanation(self) -> str:
        """The message without the field, for a caller that names the field in its own way."""
        return f"{self.problem}; {self.hint}" if self.hint else self.problem

    @property
    def spec_path(self) -> FieldPath:
        """The field's path within the providerSpec. It is empty if the field lies elsewhere."""
        depth = len(SPEC_FIELD)
        return self.field[depth:] if self.field[:depth] == SPEC_FIELD else ()

    def recast(self, cause: type[Cause]) -> Cause:
        """Return a copy that has another cause, and the same fields."""
        return cause(**self._facts())

    def with_hint(self, hint: str) -> Self:
        """Return a copy that has this hint after any that it had."""
        return replace(self, hint=f"{self.hint}; {hint}" if self.hint else hint)


class InvalidConfiguration(CloudError):
    """The spec can never be launched as it stands."""

    reason = ErrorReason.INVALID_CONFIGURATION


class UnknownType(InvalidConfiguration):
    """The catalogue has no instance type of this name, or several."""


class NoHost(InvalidConfiguration):
    """The cloud found no place for the instance, and cannot say whether it ever would. Only a fallback goes on."""


class NoCapacity(CloudError):
    """A quota is used up, or the cloud has none of this to sell."""

    reason = ErrorReason.NO_CAPACITY


class NoAddress(NoCapacity):
    """A subnet is full, or an address is taken. The hint begins with `NOT_A_QUOTA`, and then says what does help."""


class Throttled(CloudError):
    """The cloud asks for fewer calls, or the rate limiter has put this one off."""

    reason = ErrorReason.THROTTLED


class Unauthorized(CloudError):
    """Credentials are missing, refused, or lack a permission."""

    reason = ErrorReason.UNAUTHORIZED


class Forbidden(Unauthorized):
    """The credentials are valid, and their role lacks a permission. Expired or unknown credentials are never this."""


class LostSecret(Unauthorized):
    """The credentials Secret went with a namespace that is being deleted, so it cannot be created again."""


class WrongAccount(Unauthorized):
    """The credentials are another account's than the one that holds the instance."""

    reason = ErrorReason.WRONG_ACCOUNT


class AbsenceDisputed(Unauthorized):
    """The credentials show no instance where a Ready Node says that there is one."""

    reason = ErrorReason.ABSENCE_DISPUTED


class Transient(CloudError):
    """A time-out, a broken connection or a fault in the cloud. The call may have taken effect."""

    reason = ErrorReason.TRANSIENT
    may_have_acted = True


class MissingInput(Transient):
    """Something that the spec names in the cluster, such as its user data, is not there yet."""

    reason = ErrorReason.MISSING_INPUT
    may_have_acted = False


class NoInstance(MissingInput):
    """The caller asked about an instance that the cloud does not show."""

    def __init__(self, problem: str = "the cloud does not show the instance", **facts: Any) -> None:
        super().__init__(problem, **facts)


@contextlib.contextmanager
def unless_absent() -> Iterator[None]:
    """End the block quietly if the cloud says that what it acts on does not exist."""
    try:
        yield
    except CloudError as error:
        if not error.absent:
            raise


def dotted(path: FieldPath) -> str:
    """Write a path as in `spec.disks[0].image`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def redacted(message: str, secrets: Iterable[str | None]) -> str:
    """Remove these secrets from a message. Clouds quote the key that they refuse."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "[redacted]")
    return message
