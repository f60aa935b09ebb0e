"""Logins to vCenters, kept where the provider reads them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import yaml

from nodesmith.api import keys
from nodesmith.cloud.inputs import SecretRef
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.sweeper import Target
from nodesmith.providers.vsphere import PLUGIN, cloudconf
from nodesmith.providers.vsphere.install.config import VCENTER_FLAG
from nodesmith.providers.vsphere.install.sections import HTTPS_PORT, Address, VSphereConfig
from nodesmith.providers.vsphere.location import Location
from nodesmith.providers.vsphere.provider import VSphereProvider
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.spec import USUAL_SECRET
from nodesmith.specs.model import lookup, text_at
from nodesmith.standalone import StandaloneEnvironment

USER_VARIABLE, PASSWORD_VARIABLE = "NODESMITH_VCENTER_USER", "NODESMITH_VCENTER_PASSWORD"
SECRET = SecretRef(keys.DEFAULT_NAMESPACE, USUAL_SECRET)
ZONE_CATEGORIES = cloudconf.Categories("openshift-region", "openshift-zone")


@dataclass(frozen=True)
class Account:
    address: Address
    user: str
    password: str = field(repr=False)


def accounts_in(config: VSphereConfig) -> list[Account]:
    return [Account(each.address, each.user, each.password) for each in config.settings.vcenters]


def accounts_for(target: Target) -> list[Account]:
    """Every vCenter that either file names. The environment outranks the config, and that `metadata.json`."""
    listed = lookup(target.details, "VCenters")
    entries = listed if isinstance(listed, list) and listed else [target.details]
    known = accounts_in(target.config) if target.config else []
    for entry in entries:
        named = text_at(entry, "vCenter") or ("" if known else target.need(VCENTER_FLAG))
        for text in filter(None, named.split(",")):
            if (address := Address.parse(text)) is None:
                raise ConfigurationError("vsphere.vCenter must be HOST or HOST:PORT, and no URL")
            known.append(Account(address, text_at(entry, "username") or "", text_at(entry, "password") or ""))
    return [_merged([each for each in known if each.address.host == host]) for host in _hosts(known)]


def sign_in(env: StandaloneEnvironment, accounts: Sequence[Account], *, zonal: bool = False) -> dict[str, Scope]:
    """By host. They are the provider's own, so the machines' launches share their sessions."""
    env.private_secrets[SECRET] = secret_of(accounts)
    vcenters = {each.address.host: {"server": each.address.host, "port": each.address.port} for each in accounts}
    conf = {"vcenter": vcenters, **({"labels": ZONE_CATEGORIES._asdict()} if zonal else {})}
    env.config_maps[cloudconf.NAMESPACE, cloudconf.NAME] = {cloudconf.KEY: yaml.safe_dump(conf)}
    return {host: site_of(env, host) for host in vcenters}


def site_of(env: StandaloneEnvironment, host: str) -> Scope:
    provider = env.provider(PLUGIN)
    assert isinstance(provider, VSphereProvider)
    return provider.scope_at(Location(host, SECRET))


def secret_of(accounts: Sequence[Account]) -> dict[str, bytes]:
    return {
        f"{account.address.host}.{key}": value.encode()
        for account in accounts
        for key, value in (("username", account.user), ("password", account.password))
    }


def _hosts(accounts: Sequence[Account]) -> list[str]:
    return list(dict.fromkeys(account.address.host for account in accounts))


def _merged(sources: Sequence[Account]) -> Account:
    address = next((each.address for each in sources if each.address.port != HTTPS_PORT), sources[0].address)
    best = next((each for each in sources if each.password), sources[0])
    user, password = os.environ.get(USER_VARIABLE) or best.user, os.environ.get(PASSWORD_VARIABLE) or best.password
    if not (user and password):
        raise ConfigurationError(
            f"there is no login for vCenter {address}: put the install config back, "
            f"or set {USER_VARIABLE} and {PASSWORD_VARIABLE}"
        )
    return Account(address, user, password)
