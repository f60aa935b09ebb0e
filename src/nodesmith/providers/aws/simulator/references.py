"""Reading what a providerSpec refers to, however malformed the rest of it is."""

from dataclasses import dataclass

from nodesmith.specs.model import lookup, text_at


@dataclass(frozen=True)
class Reference:
    """An id, or filters. Giving a resource the first value of each filter makes it match, wildcards included."""

    id: str | None
    filters: dict[str, str]

    @property
    def tags(self) -> dict[str, str]:
        tags = {name.removeprefix("tag:"): value for name, value in self.filters.items() if name.startswith("tag:")}
        return {self.filters["tag-key"]: ""} | tags if "tag-key" in self.filters else tags

    def wanted_id(self, id_filter: str) -> str | None:
        return self.id or self.filters.get(id_filter)


def items(value: object, *path: str) -> list[object]:
    found = lookup(value, *path)
    return found if isinstance(found, list) else []


def reference(value: object) -> Reference | None:
    filters = {
        name: first
        for entry in items(value, "filters")
        if (name := text_at(entry, "name"))
        and (first := next(filter(None, map(text_at, items(entry, "values"))), None))
    }
    identifier = text_at(value, "id")
    return Reference(identifier, filters) if identifier or filters else None
