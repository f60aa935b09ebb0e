"""Amazon EC2."""

from nodesmith.plugin import Plugin

PLUGIN = Plugin(
    name="aws",
    spec_kind="AWSMachineProviderConfig",
    legacy_group="awsproviderconfig.openshift.io",
    provider_id_scheme="aws",
    creation_condition="MachineCreation",
    notice_reader="nodesmith.providers.aws.notice:AwsNotices",
    factory="nodesmith.providers.aws.provider:AwsProvider",
    rules="nodesmith.providers.aws.admission:RULES",
    permissions="nodesmith.providers.aws.permissions:TABLE",
    installer="nodesmith.providers.aws.install:INSTALLER",
    simulator="nodesmith.providers.aws.simulator.sandbox:start",
)
