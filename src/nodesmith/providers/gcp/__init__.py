"""Google Compute Engine."""

from nodesmith.plugin import Plugin

PLUGIN = Plugin(
    name="gcp",
    spec_kind="GCPMachineProviderSpec",
    legacy_group="gcpprovider.openshift.io",
    provider_id_scheme="gce",
    creation_condition="MachineCreated",
    notice_reader="nodesmith.providers.gcp.notice:GcpNotices",
    factory="nodesmith.providers.gcp.provider:GcpProvider",
    rules="nodesmith.providers.gcp.admission:RULES",
    permissions="nodesmith.providers.gcp.permissions:TABLE",
    installer="nodesmith.providers.gcp.install:INSTALLER",
    simulator="nodesmith.providers.gcp.simulator.sandbox:start",
)
