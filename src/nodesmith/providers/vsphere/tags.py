"""Keeping the cluster's tag, by which an installer's teardown finds VMs, and the spec's own tags on each VM."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nodesmith.clock import Clock
from nodesmith.cloud.batch import chunks
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError, MissingInput, Unauthorized
from nodesmith.providers.vsphere.ownership import category_name
from nodesmith.providers.vsphere.soap import Ref
from nodesmith.providers.vsphere.tagging import Tagging

LIFETIME = 3600.0
READS_AT_ONCE = 8


class Wish(NamedTuple):
    vm: Ref
    cluster: str  # whose tag it is to carry, if that exists
    tag_ids: tuple[str, ...]
    neighbours: tuple[Ref, ...]  # objects that an installer would have given the cluster's tag


class Tags:
    """Tags are never made or detached."""

    def __init__(self, clock: Clock, tagging: Tagging) -> None:
        self._tagging = tagging
        self._cluster_tags = Cache[str, str | None](clock, LIFETIME)

    async def converge(self, wishes: Sequence[Wish]) -> dict[Wish, bool | CloudError]:
        neighbours = list(dict.fromkeys(each for wish in wishes for each in wish.neighbours))
        outcomes: dict[Wish, bool | CloudError] = dict.fromkeys(wishes, True)
        wanted = {wish: {*wish.tag_ids, await self.cluster_tag(wish.cluster, neighbours)} for wish in wishes}
        if not (to_tag := [wish for wish in wishes if any(wanted[wish])]):
            return outcomes
        attached = await self._tagging.attached(wish.vm for wish in to_tag)
        lacking = defaultdict(list)
        for wish in to_tag:
            for tag_id in filter(None, wanted[wish].difference(attached[wish.vm])):
                lacking[tag_id].append(wish)
        for tag_id, group in sorted(lacking.items()):
            try:
                await self._tagging.attach(tag_id, (wish.vm for wish in group))
            except CloudError as error:
                outcomes |= dict.fromkeys(group, error)
                if isinstance(error, MissingInput) and any(tag_id not in wish.tag_ids for wish in group):
                    self._cluster_tags.clear()  # it was deleted, and may have been made anew
        return outcomes

    async def cluster_tag(self, cluster: str, neighbours: Sequence[Ref]) -> str | None:
        """Return the cluster's tag, or None on a cluster that no installer made."""

        async def find() -> str | None:
            # vCenter cannot find a category by name. A tagged neighbour spares asking every category for its name.
            found = None
            with contextlib.suppress(MissingInput, Unauthorized):  # a template may be long gone
                nearby = (await self._tagging.attached(neighbours)).values() if neighbours else ()
                found = await self._among(dict.fromkeys(tag_id for tags in nearby for tag_id in tags), cluster)
            if found is None and (category := await self.category_of(cluster)):
                found = await self._among(await self._tagging.tags_in(category), cluster)
            return found

        return await self._cluster_tags.get(cluster, find) if cluster else None

    async def clusters_of(self, vms: Sequence[Ref]) -> dict[Ref, list[str]]:
        """Return the clusters whose tags each VM bears. Only the tags on these VMs are read."""
        attached = await self._tagging.attached(vms)
        return {vm: [name for each in attached[vm] if (name := await self._cluster_named_by(each))] for vm in vms}

    async def _cluster_named_by(self, tag_id: str) -> str | None:
        with contextlib.suppress(MissingInput):
            tag = await self._tagging.tag(tag_id)
            return tag.name if await self._is_category_of(tag.category_id, tag.name) else None
        return None

    async def _among(self, tag_ids: Iterable[str], cluster: str) -> str | None:
        for tag_id in tag_ids:
            with contextlib.suppress(MissingInput):
                tag = await self._tagging.tag(tag_id)
                if tag.name == cluster and await self._is_category_of(tag.category_id, cluster):
                    return tag_id
        return None

    async def category_of(self, cluster: str) -> str | None:
        """Find a cluster's tag category. Each category is asked for its name once."""
        for batch in chunks(await self._tagging.categories(), READS_AT_ONCE):
            verdicts = await asyncio.gather(*(self._is_category_of(each, cluster) for each in batch))
            if any(verdicts):
                return batch[verdicts.index(True)]
        return None

    async def _is_category_of(self, category_id: str, cluster: str) -> bool:
        with contextlib.suppress(MissingInput):  # somebody has just deleted it
            return (await self._tagging.category(category_id)).name == category_name(cluster)
        return False
