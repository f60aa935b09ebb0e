"""Reading the clouds and Kubernetes. Nothing here changes either."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace

import msgspec

from nodesmith.api.core import NODES
from nodesmith.api.keys import CLUSTER_API_GROUP
from nodesmith.api.machine import MACHINES, Machine, MachineSpec
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.cloud import errors as cloud_errors
from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.cloud.orphans import CloudResource, OrphanSource, ResourceLister
from nodesmith.cloud.provider import Provider
from nodesmith.controllers.orphans.decisions import View
from nodesmith.controllers.state.accounts import wrong_account
from nodesmith.controllers.state.sets import stand_in
from nodesmith.errors import MissingExtra
from nodesmith.kube.client import Client
from nodesmith.kube.errors import Forbidden, NotFound
from nodesmith.kube.meta import Object, Resource, Struct

ProviderFor = Callable[[Machine], Awaitable[Provider]]


@dataclass
class Scan:
    """What the clouds hold for the cluster."""

    assets: dict[str, CloudResource] = field(default_factory=dict)  # by id, since two Secrets may open one account
    resource_listers: dict[str, ResourceLister] = field(default_factory=dict)  # by the asset's id
    scanned: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # one line for each thing that could not be read
    unchecked: list[str] = field(default_factory=list)  # one line for each kind of side resource that may not be listed


async def take_stock(machines: Iterable[Machine], sets: Iterable[MachineSet], provider_for: ProviderFor) -> Scan:
    """One call at a time, in every place where a Machine is or a set would put one."""
    stock, resource_listers, problems = Scan(), dict[ResourceLister, None](), dict[str, str]()
    subjects: list[MachineSet | Machine] = [*sets, *machines]
    recorded = _recorded_accounts(subjects)
    side_registers, unchecked = set[ResourceLister](), set[str]()
    for subject in subjects:
        await asyncio.sleep(0)  # a large fleet must not hold the event loop
        try:
            machine = stand_in(subject) if isinstance(subject, MachineSet) else subject
            if isinstance(provider := await provider_for(machine), OrphanSource):
                await _require_recorded_account(provider, machine, recorded)
                instances, *others = await provider.resource_listers(machine)
                resource_listers |= dict.fromkeys([instances, *others])
                side_registers.update(others)
        except (InvalidConfiguration, msgspec.ValidationError):
            pass  # it names no place, so it has launched nothing
        except (CloudError, MissingExtra) as error:
            problems.setdefault(str(error), f"cannot tell where {subject.name} launches")
    for register in resource_listers:
        try:
            for asset in await register.listing():
                if asset.id not in stock.assets:
                    stock.assets[asset.id], stock.resource_listers[asset.id] = asset, register
            stock.scanned.append(register.title)
        except CloudError as error:
            # OpenShift's roles leave these listings out, and no verdict on an instance depends on them.
            if isinstance(error, cloud_errors.Forbidden) and register in side_registers:
                unchecked.add(
                    f"{register.title} were not checked: the role lacks {error.permission or 'the permission'}"
                )
            elif earlier := problems.get(str(error)):
                problems[str(error)] = f"{earlier}, {register.title}"
            else:
                problems[str(error)] = f"cannot list {register.title}"
    stock.unchecked = sorted(unchecked)
    stock.scanned = sorted(set(stock.scanned))
    stock.problems = sorted(f"{what}: {why}" for why, what in problems.items())
    return stock


def _recorded_accounts(subjects: Iterable[MachineSet | Machine]) -> dict[str, set[str]]:
    """Return the accounts in which instances were seen, by the credentials that showed them."""
    recorded: dict[str, set[str]] = {}
    for subject in subjects:
        if isinstance(subject, Machine) and (record := subject.record()) and record.proof and record.account:
            recorded.setdefault(record.credentials, set()).add(record.account)
    return recorded


async def _require_recorded_account(provider: Provider, machine: Machine, recorded: dict[str, set[str]]) -> None:
    """Another account may hold a twin of the cluster, all of which would look orphaned."""
    if recorded:
        access = await provider.access(machine)
        if (accounts := recorded.get(access.credentials)) and access.account not in accounts:
            raise wrong_account(access.account, min(accounts), "the Machines are")


async def read_view(client: Client, namespace: str, cluster_id: str) -> View:
    """Past every cache. An object that cannot be decoded raises, since it might be the one that claims an asset."""
    view = View(
        cluster_id=cluster_id,
        machines=await client.list(MACHINES, namespace),
        machine_sets=await client.list(MACHINE_SETS, namespace),
        nodes=await client.list(NODES),
    )
    return await with_strangers(view, client, namespace)


class _StrangerSpec(Struct, frozen=True):
    provider_id: str = msgspec.field(default="", name="providerID")


class _Stranger(Object, frozen=True):
    """All that the Machines of both APIs have in common."""

    spec: _StrangerSpec = _StrangerSpec()


async def with_strangers(view: View, client: Client, namespace: str) -> View:
    """Add the Machines that no cache holds: those of other namespaces, and Cluster API's."""
    wanted = {MACHINES.api_version: {"fieldSelector": f"metadata.namespace!={namespace}"}}
    if version := await _cluster_api_version(client):
        wanted[version] = {}
    found, denied = [], []
    for api_version, selectors in wanted.items():
        resource = Resource(api_version, "Machine", "machines", _Stranger)
        try:
            found += await client.list(resource, **selectors)
        except NotFound:
            pass  # the group has other kinds too
        except Forbidden:
            denied.append(resource.qualified_name)
    blind_spot = f"a Machine elsewhere may own it: grant list on {' and '.join(denied)} in all namespaces"
    strangers = [Machine(metadata=each.metadata, spec=MachineSpec(provider_id=each.spec.provider_id)) for each in found]
    return replace(view, strangers=strangers, blind_spot=blind_spot if denied else "")


async def _cluster_api_version(client: Client) -> str | None:
    try:
        group = msgspec.json.decode(await client.request("GET", f"/apis/{CLUSTER_API_GROUP}"))
    except NotFound:
        return None
    return str(group["preferredVersion"]["groupVersion"])
