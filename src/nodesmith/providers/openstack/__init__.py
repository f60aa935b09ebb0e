"""OpenStack."""

from nodesmith.plugin import Plugin

PLUGIN = Plugin(
    name="openstack",
    spec_kind="OpenstackProviderSpec",
    legacy_group="openstackproviderconfig.openshift.io",
    provider_id_scheme="openstack",
    creation_condition=None,
    factory="nodesmith.providers.openstack.provider:OpenStackProvider",
    rules="nodesmith.providers.openstack.admission:RULES",
    permissions="nodesmith.providers.openstack.permissions:TABLE",
    installer="nodesmith.providers.openstack.install:INSTALLER",
    event_suffix="d",
)
