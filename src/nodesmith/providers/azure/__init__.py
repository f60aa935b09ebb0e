"""Azure virtual machines."""

from nodesmith.plugin import Plugin

PLUGIN = Plugin(
    name="azure",
    spec_kind="AzureMachineProviderSpec",
    legacy_group="azureproviderconfig.openshift.io",
    provider_id_scheme="azure",
    creation_condition="MachineCreated",
    notice_reader="nodesmith.providers.azure.notice:AzureNotices",
    factory="nodesmith.providers.azure.provider:AzureProvider",
    rules="nodesmith.providers.azure.admission:RULES",
    permissions="nodesmith.providers.azure.permissions:TABLE",
    installer="nodesmith.providers.azure.install:INSTALLER",
    simulator="nodesmith.providers.azure.simulator.sandbox:start",
    event_suffix="d",
)
