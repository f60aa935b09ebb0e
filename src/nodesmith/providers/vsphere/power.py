"""Powering VMs on, many to a call. The request goes to the datacenter, so that DRS may place them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyVmomi import vim

from nodesmith.cloud.errors import CloudError
from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.soap import Ref, Soap
from nodesmith.providers.vsphere.state import Task

DOING = "powering the VM on"


class Start(NamedTuple):
    datacenter: Ref
    vm: Ref


async def start_together(soap: Soap, starts: Sequence[Start]) -> dict[Start, Ref | CloudError]:
    """Power the VMs on, and return the task of each."""
    by_datacenter = defaultdict(list)
    for start in starts:
        by_datacenter[start.datacenter].append(start)
    # A cluster whose DRS is manual would only recommend a host, and wait for somebody to agree.
    automatic = [vim.option.OptionValue(key="OverrideAutomationLevel", value="fullyAutomated")]
    tasks: dict[Start, Ref | CloudError] = {}
    for datacenter, group in by_datacenter.items():
        try:
            outcome = await soap.call(datacenter.PowerOnMultiVM_Task([start.vm for start in group], automatic))
        except CloudError as error:
            outcome = error
        tasks |= dict.fromkeys(group, outcome)
    return tasks


def verdict(task: Task, vm: Ref) -> Ref | CloudError | None:
    """Return what an ended task says of one VM: an error, a further task that starts this VM alone, or nothing.

    The datacenter's task succeeds even if it starts none of its VMs.
    """
    if task.fault is not None:
        return fault_error(DOING, task.fault)
    if not isinstance(task.result, vim.cluster.PowerOnVmResult):
        return None
    for refused in task.result.notAttempted:
        if refused.vm == vm:
            return fault_error(DOING, refused.fault)
    return next((attempt.task for attempt in task.result.attempted if attempt.vm == vm), None)
