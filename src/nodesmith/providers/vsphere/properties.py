"""Reading the properties of many objects in one call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyVmomi import vim, vmodl

from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.soap import Codec, Ref, Soap

Collector = vmodl.query.PropertyCollector
Properties = dict[str, Any]  # by path; one that is unset is left out
Wanted = Mapping[type, Sequence[str]]  # the paths to read, for each kind of object

PAGE_SIZE = 1000


def selection(starts: Iterable[Ref], wanted: Wanted, through: Any = None, *, with_starts: bool = False) -> Any:
    """Select the objects themselves, or those that a traversal reaches from them."""
    steps, skip = [through] if through else [], through is not None and not with_starts
    return Collector.FilterSpec(
        objectSet=[Collector.ObjectSpec(obj=start, skip=skip, selectSet=steps) for start in starts],
        propSet=[Collector.PropertySpec(type=kind, pathSet=list(paths)) for kind, paths in wanted.items()],
        reportMissingObjectsInResults=True,
    )


def traversal(kind: type, path: str, *, repeated: bool = False) -> Any:
    again = [Collector.SelectionSpec(name=path)] if repeated else []
    return Collector.TraversalSpec(name=path, type=kind, path=path, skip=False, selectSet=again)


async def retrieve(
    soap: Soap, starts: Iterable[Ref], wanted: Wanted, through: Any = None, *, with_starts: bool = False
) -> dict[Ref, Properties]:
    """Read the objects' properties.

    An object that does not exist is left out. A property that the account may not read is unset.
    """
    return {
        content.obj: _properties(content)
        for content in await _contents(soap, selection(starts, wanted, through, with_starts=with_starts))
        if not any(isinstance(missing.fault, vmodl.fault.ManagedObjectNotFound) for missing in content.missingSet)
    }


async def read(soap: Soap, target: Ref, *paths: str, codec: Codec | None = None) -> Properties:
    """Read one object, which must exist and be readable. `codec` is for an answer in another version of the API."""
    doing = f"reading a {target._wsdlName}"
    if not (contents := await _contents(soap, selection([target], {type(target): paths}), codec)):
        raise fault_error(doing, vmodl.fault.ManagedObjectNotFound())
    if withheld := contents[0].missingSet:
        raise fault_error(doing, withheld[0].fault)
    return _properties(contents[0])


async def lineage(soap: Soap, entities: Sequence[Ref]) -> dict[Ref, dict[Ref, str]]:
    """Return each entity's ancestors and their names, from its parent up to the root folder."""
    upwards = traversal(vim.ManagedEntity, "parent", repeated=True)
    found = await retrieve(soap, set(entities), {vim.ManagedEntity: ("name", "parent")}, upwards, with_starts=True)

    def ancestors(entity: Ref) -> dict[Ref, str]:
        parent = found.get(entity, {}).get("parent")
        return {parent: found[parent].get("name", ""), **ancestors(parent)} if parent in found else {}

    return {entity: ancestors(entity) for entity in entities}


async def _contents(soap: Soap, selected: Any, codec: Codec | None = None) -> list[Any]:
    collector = (await soap.content()).propertyCollector
    request = collector.RetrievePropertiesEx([selected], Collector.RetrieveOptions(maxObjects=PAGE_SIZE))
    page = await soap.call(request._replace(codec=codec or request.codec))
    contents = []
    while page:
        contents += page.objects
        page = page.token and await soap.call(collector.ContinueRetrievePropertiesEx(page.token))
    return contents


def _properties(content: Any) -> Properties:
    return {each.name: each.val for each in content.propSet}
