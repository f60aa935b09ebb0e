"""Keeping VMs in their VM groups.

An edit replaces the whole list of members, so one task makes all our edits, each from a fresh read.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyVmomi import vim

from nodesmith.cloud.errors import CloudError, MissingInput, Transient
from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.feed import Feed
from nodesmith.providers.vsphere.lookups import vm_groups
from nodesmith.providers.vsphere.soap import Ref, Soap, retrieve, traversal


class Membership(NamedTuple):
    """A request that a VM be in a group or, if `wanted` is false, out of it."""

    vm: Ref
    group: str
    wanted: bool


async def converge(soap: Soap, feed: Feed, memberships: Sequence[Membership]) -> dict[Membership, bool | CloudError]:
    """Apply the requests, with one edit for each group. Return True or the error for each."""
    wanted = {vim.VirtualMachine: ("runtime.host",), vim.HostSystem: ("parent",)}
    to_host = traversal(vim.VirtualMachine, "runtime.host")
    found = await retrieve(soap, {membership.vm for membership in memberships}, wanted, to_host, with_starts=True)
    by_group = defaultdict(list)
    for membership in memberships:
        if membership.vm in found:  # one that has gone would spoil the edit for the others
            host = found[membership.vm].get("runtime.host")
            cluster = found.get(host, {}).get("parent")
            by_group[cluster, membership.group].append(membership)
    outcomes: dict[Membership, bool | CloudError] = dict.fromkeys(memberships, True)
    for (cluster, name), group in by_group.items():
        try:
            await _edit(soap, feed, cluster, name, group)
        except CloudError as error:
            outcomes |= dict.fromkeys(group, error)
    return outcomes


async def _edit(soap: Soap, feed: Feed, cluster: Ref | None, name: str, memberships: Sequence[Membership]) -> None:
    if cluster is None or (members := (await vm_groups(soap, cluster)).get(name)) is None:
        raise MissingInput(f"the cluster of the VM's host has no VM group named {name!r}: create it")
    belongs = dict.fromkeys(members, True) | {membership.vm: membership.wanted for membership in memberships}
    if (edited := [vm for vm, wanted in belongs.items() if wanted]) == members:
        return
    change = vim.cluster.GroupSpec(operation="edit", info=vim.cluster.VmGroup(name=name, vm=edited))
    request = cluster.ReconfigureComputeResource_Task(vim.cluster.ConfigSpecEx(groupSpec=[change]), modify=True)
    doing = f"editing the VM group {name!r}"
    if (task := await feed.outcome(await soap.call(request))) is None:
        raise Transient(f"vCenter did not report the result of {doing}")
    if task.fault is not None:
        raise fault_error(doing, task.fault)
