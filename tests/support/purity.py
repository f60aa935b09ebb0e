"""A contract for `lint-imports` under which a module is pure unless it is listed as acting."""

from importlinter import Contract, ContractCheck, fields, output
from importlinter.domain.helpers import module_expressions_to_modules


class PurityContract(Contract):
    """Checks that no module of `packages` reaches one of `io` by any chain of imports, except those in `acting`.

    The built-in `forbidden` type cannot do this. It exempts a module by ignoring its imports, and then misses a pure
    module that imports the exempt one.
    """

    packages = fields.ListField(subfield=fields.ModuleExpressionField())
    acting = fields.ListField(subfield=fields.ModuleExpressionField())
    io = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        covered = module_expressions_to_modules(graph, self.packages, as_packages=True)
        acting = module_expressions_to_modules(graph, self.acting)
        pure = {module.name for module in covered - acting}
        chains = {}
        for target in self.io:
            if target in graph.modules:
                for module in pure & graph.find_downstream_modules(target):
                    chains.setdefault(module, graph.find_shortest_chain(module, target))
        return ContractCheck(kept=not chains, metadata={"chains": sorted(chains.values())})

    def render_broken_contract(self, check):
        for chain in check.metadata["chains"]:
            output.print_error(" -> ".join(chain), bold=False)
        output.new_line()
        output.print_error("Move the I/O to a module that acts, or list this one under `acting` in pyproject.toml.")
