"""vCenter's faults, named by cause."""

from typing import Any

from pyVmomi import vim, vmodl

from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, NoCapacity, Transient, Unauthorized

NOT_FOUND = "ManagedObjectNotFound"

SHORTAGES = (vim.fault.InsufficientResourcesFault, vim.fault.NoDiskSpace, vmodl.fault.NotEnoughLicenses)
# Other kinds of VmConfigFault also stand for a datastore or a network that is out of reach for the moment.
BAD_REQUESTS = (
    vmodl.fault.InvalidArgument,
    vmodl.fault.NotSupported,
    vim.fault.InvalidName,
    vim.fault.InvalidVmConfig,
    vim.fault.FileTooLarge,
    vim.fault.VirtualHardwareCompatibilityIssue,
)


class AccountChanged(Transient):
    """The Secret, or the host name, now leads to another user or vCenter than the one that a connection serves."""

    def __init__(self, problem: str = "the credentials have changed to another user or vCenter", **facts: Any) -> None:
        super().__init__(problem, **facts)


class Untrusted(Transient):
    """The trust store does not vouch for a server's certificate. Nothing was sent."""


class LoggedOut(Unauthorized):
    """The session has ended, and the call did nothing."""


def fault_error(doing: str, fault: Any, *, blames_spec: bool = False) -> CloudError:
    """Return the error for a fault.

    `doing` reads as in "cloning the template". Only the faults of a clone can be the spec's.
    """
    code = fault._wsdlName
    if isinstance(fault, vim.fault.NotAuthenticated):
        return LoggedOut(f"{doing} failed: vCenter has ended the session", code=code)
    if isinstance(fault, vim.fault.NoPermission):
        on = f" on {fault.object._wsdlName} {fault.object._moId}" if fault.object else ""
        lacking = f"the privilege {fault.privilegeId}" if fault.privilegeId else "a privilege"
        message = f"{doing} failed: the account lacks {lacking}{on}"
        return Forbidden(message, code=code, permission=fault.privilegeId or "")
    message = f"{doing} failed: {fault.msg.rstrip('.')} ({code})" if fault.msg else f"{doing} failed: {code}"
    if isinstance(fault, vim.fault.InvalidLogin | vmodl.fault.SecurityError):
        return Unauthorized(message, code=code)
    if isinstance(fault, SHORTAGES):
        return NoCapacity(message, code=code)
    if blames_spec and isinstance(fault, BAD_REQUESTS):
        return InvalidConfiguration(message, code=code)
    return Transient(message, code=code, absent=code == NOT_FOUND)
