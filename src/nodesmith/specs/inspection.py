"""What the providers' `inspect` methods share."""

import asyncio
from collections.abc import Awaitable

from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, MissingInput
from nodesmith.specs.model import invalid


async def faults_of(*checks: Awaitable[object]) -> list[CloudError]:
    """Run them all, and return each fault of the spec and each refusal by the role. Raise any other failure."""
    faults: list[CloudError] = []
    for outcome in await asyncio.gather(*checks, return_exceptions=True):
        if isinstance(outcome, InvalidConfiguration | MissingInput | Forbidden):
            faults.append(outcome)
        elif isinstance(outcome, BaseException):
            raise outcome
    return faults


def expect_architecture(field: str, image: str | None, type_name: str, wanted: str | None) -> None:
    """Raise InvalidConfiguration if an image cannot run on a type.

    Architectures are as Go spells them, and None where the cloud does not say.
    """
    if image and wanted and image != wanted:
        raise invalid(field, f"the image is for {image}, but {type_name} is {wanted}", "change one of them")
