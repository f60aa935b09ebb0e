"""ToyMachineProviderSpec: its fields, its defaults, and what admission says of it. Nothing here does I/O."""

from nodesmith.api.core import Json
from nodesmith.specs.failure_domains import with_field, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import GoEncoding
from nodesmith.specs.model import SpecModel, lookup
from nodesmith.specs.rules import USER_DATA_SECRET, Context, ControlPlaneRules, FailureDomains, Rules, Subject, fill

USUAL_SECRET = "toy-credentials"
ZONES = ("north", "south", "west")
DOMAIN_PATHS = [("zone",)]


class SecretReference(SpecModel):
    name: str | None = None


class ToySpec(SpecModel):
    size: str
    image: str
    zone: str
    credentials_secret: SecretReference = SecretReference()
    user_data_secret: SecretReference = SecretReference()


def default(spec: Json, _context: Context) -> None:
    fill(spec, "size", "small")
    fill(spec, "credentialsSecret", {"name": USUAL_SECRET})
    fill(spec, "userDataSecret", {"name": USER_DATA_SECRET})


def validate(spec: Field, _subject: Subject, _context: Context) -> None:
    spec["image"].require()
    spec["zone"].require()
    spec["zone"].one_of(ZONES)


RULES = Rules(
    encoding=GoEncoding(ToySpec, {}),
    type_field="size",
    usual_credentials=USUAL_SECRET,
    default=default,
    validate=validate,
    control_plane=ControlPlaneRules(
        failure_domains=FailureDomains(
            placed=lambda spec, domain, _context: with_texts(spec, domain, DOMAIN_PATHS),
            domain_of=lambda spec, _context: with_texts({}, spec, DOMAIN_PATHS),
            unplaced=lambda spec: without_fields(spec, DOMAIN_PATHS),
        ),
        comparable=lambda actual, wanted: with_field(actual, ("image",), lookup(wanted, "image")),
    ),
    make_disposable=None,
    has_fixed_address=None,
)
