"""Following deletions, which Azure accepts and may fail later.

The resource then shows no cause: only the operation has it.
"""

from nodesmith.cloud.errors import CloudError
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.errors import failure
from nodesmith.providers.azure.resources import Target

# A group's operation has no status to read. Its failure is the refusal of that read.
GROUP_FAILURE = "ResourceGroupDeletion"


class Deletions:
    """Remembers the operation and the last failure of each deletion.

    This state may be lost at any moment, since the next DELETE gives a new operation.
    """

    def __init__(self) -> None:
        self._operations: dict[str, str] = {}
        self._faults: dict[str, CloudError] = {}

    async def pursue(self, account: Account, target: Target, *, under_way: bool = False) -> bool:
        """Delete a resource, and return whether there was anything to delete.

        After a failure it tries again, and raises that failure meanwhile.
        """
        key = target.id.lower()
        if not (under_way or await self._is_running(account, target)):
            self._operations.pop(key, None)
            if (accepted := await account.delete(target)) is None:
                return False
            self._operations[key] = accepted.operation
        if fault := self._faults.get(key):
            raise fault.with_traceback(None)
        return True

    async def _is_running(self, account: Account, target: Target) -> bool:
        key = target.id.lower()
        if not (url := self._operations.get(key)):
            return False
        try:
            operation = await account.operation(target.kind, url)
        except CloudError as error:  # one that cannot be read must not stand in the way of another try
            if error.code.startswith(GROUP_FAILURE):
                self._faults[key] = error
            return False
        if operation.error:
            self._faults[key] = failure(f"deleting {target.name}", operation.error, from_spec=False)
        return operation.running
