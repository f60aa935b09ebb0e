"""The toy cloud: servers that exist only in memory. This module is all that nodesmith loads until it needs more."""

from nodesmith.plugin import Plugin

PLUGIN = Plugin(
    name="toy",
    spec_kind="ToyMachineProviderSpec",
    legacy_group="toy.example.com",
    provider_id_scheme="toy",
    provider_id_ends_in_id=True,
    factory="toy_cloud.provider:ToyProvider",
    rules="toy_cloud.rules:RULES",
    permissions="toy_cloud.permissions:TABLE",
    installer="toy_cloud.install:INSTALLER",
    simulator="toy_cloud.simulator:start",
    variable_prefixes=("TOY_",),
    host_bound=None,
    creation_condition=None,
    incidental_labels=(),
)
