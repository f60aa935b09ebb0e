"""The contract between admission and a cloud. Nothing behind it imports an SDK or does I/O."""

import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from nodesmith.api.core import Json
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import GoEncoding

USER_DATA_SECRET = "worker-user-data"
ON_ARM = platform.machine() in ("aarch64", "arm64")


@dataclass(frozen=True, kw_only=True)
class Context:
    """What is known of the cluster."""

    cluster_id: str = ""
    platform: str = ""  # Infrastructure's, in lower case
    platform_status: Json = field(default_factory=dict)  # its entry for that platform
    platform_spec: Json = field(default_factory=dict)  # its whole spec.platformSpec, for vSphere's failure domains
    arm: bool = False  # the control plane's architecture, which picks default types and images
    private: bool = False  # its DNS object has no public zone
    openshift: bool = False  # the cluster, or the files, have an Infrastructure object
    offline: bool = False  # there is no cluster, so one might supply what is missing here


@dataclass(frozen=True)
class Subject:
    """The Machine that a spec is for."""

    name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Normalizer:
    """Which spellings of a spec mean the same instance, beyond what its model and defaults say."""

    unordered: str = ""  # the keys, at any depth, of lists whose order means nothing; separated by spaces
    spell_type: Callable[[str], str] = str.lower
    normalise: Callable[[Json], None] = lambda _form: None  # in place, given the dump of a valid model
    # The top-level fields of a Machine's form that its controller may have filled in.
    written_back: Callable[[Json, Subject], Iterable[str]] = lambda _form, _subject: ()
    # Given a template's spec as written, takes from a Machine's form, in place, what that template leaves open.
    overlook: Callable[[Json, Json, Context], None] = lambda _wanted, _form, _context: None


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Both functions are given the spec as `encoding` stores it, so its keys and types can be relied on."""

    encoding: GoEncoding
    validate: Callable[[Field, Subject, Context], None]
    default: Callable[[Json, Context], None] | None  # fills it in place; None where upstream has no webhook
    type_field: str | None
    normalizer: Normalizer = Normalizer()
    # Judges a new spec before its defaults, for one that does not suit this cluster. `default` still fills that in, so
    # that a set which was admitted earlier goes on making Machines, and they go on matching it.
    check_unset: Callable[[Field, Context], None] = lambda _spec, _context: None
    on_demand: Callable[[Json], Json | None] = lambda _spec: None  # given a spec as written; None unless it is spot
    versions: tuple[str, ...] = ("v1beta1", "v1")  # of the spec's apiVersion, the usual one first
    credentials_field: str = "credentialsSecret"
    ambient_credentials: bool = False  # without that field, the provider uses the process's own


def fill(part: Json, key: str, default: object) -> None:
    """Set a field that is absent or empty."""
    part[key] = part.get(key) or default


def require_secrets(spec: Field) -> None:
    spec["userDataSecret"]["name"].require()
    spec["credentialsSecret"]["name"].require()


def expect_lower_case(instance_type: Field) -> None:
    """For a cloud that spells all its types so, a respelling shows without the catalogue."""
    if (written := instance_type.text) != written.lower():
        warn_of_respelling(instance_type, written, written.lower())


def warn_of_respelling(instance_type: Field, written: str, spelling: str) -> None:
    instance_type.warn(f"{written!r} is not the cloud's spelling", f"did you mean `{spelling}`?")
