"""vcsim behind the fault proxy, holding what an installer would have left: a folder, a template and tags."""

import base64
import contextlib
import ssl
from dataclasses import replace

import pytest
import trustme
from yarl import URL

from tests.providers.vsphere.authority import ROLES
from tests.providers.vsphere.demands import parse
from tests.providers.vsphere.proxy import VCenterProxy
from tests.providers.vsphere.vcenter import USERNAME, done, options, simulate
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET, CloudInstance

MARKS = [pytest.mark.full, pytest.mark.xdist_group("vsphere")]
CLOUD_CONFIG = ("openshift-config-managed", "kube-cloud-config")
GROUP = "zone-a-vms"


class VSphereBackend:
    credentials_secret = "vsphere-cloud-credentials"
    type_field = None
    malformed = ({"dataDisks": [{"name": "scratch", "sizeGiB": "large"}]}, "dataDisks[0].sizeGiB")
    unknown_image = {"template": "no-such-template"}
    moving_image = {"template": "workers"}
    roles = ROLES

    def __init__(self, vcenter, proxy, server, environ, start_another=None):
        self._start_another, self.other = start_another, None
        self.vcenter, self.proxy, self.server, self.environ = vcenter, proxy, server, environ
        self.faults, self.traffic = proxy.faults, proxy.traffic
        self.authority = proxy.authority
        self.refused, self.unlisted = self.authority.refused, self.authority.unlisted
        self.cluster = vcenter.at("DC0/host/DC0_C0")
        self.pool = self.cluster.resourcePool
        self.folder = vcenter.at("DC0/vm").CreateFolder(CLUSTER_ID)
        self.template = self.add_vm("rhcos", power_on=False)
        vcenter.set_group(self.cluster, GROUP, [], "add")
        self.category = vcenter.add_category(f"openshift-{CLUSTER_ID}")
        self.tag = vcenter.add_tag(self.category, CLUSTER_ID, self.folder, self.template)
        self._cluster_tags = {CLUSTER_ID: self.tag, "mislabelled": None}  # no installer made a tag for a mistake
        self.regions = vcenter.add_category("openshift-region")
        vcenter.add_tag(self.regions, "north", vcenter.at("DC0"))
        self.zones = vcenter.add_category("openshift-zone")
        vcenter.add_tag(self.zones, "north-a", self.cluster)
        self._published = []
        self.note_start()

    @property
    def accounts(self):
        """The second is there once its credentials have been asked for."""
        return f"{USERNAME} on {self.proxy.uuid}", self.other and self.other.accounts[0]

    @property
    def role(self):
        return self.authority.role

    @role.setter
    def role(self, privileges):
        self.authority.role = privileges

    @property
    def has_vm_group(self):
        """OpenShift's roles cannot edit a VM group, so a cluster that has only those uses none."""
        return not self.authority.is_openshifts

    def note_start(self):
        """What exists now is no leftover."""
        self._vms, self._files = set(self.vcenter.vms()), set(self.vcenter.disk_files())

    def add_vm(self, name, folder=None, **details):
        return self.vcenter.add_vm(name, folder or self.folder, self.pool, **details)

    def provider_spec(self, namespace):
        return {
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "VSphereMachineProviderSpec",
            "template": "rhcos",
            "numCPUs": 4,
            "memoryMiB": 8192,
            "diskGiB": 120,
            "dataDisks": [{"name": "scratch", "sizeGiB": 1}],
            "network": {"devices": [{"networkName": "DC0_DVPG0"}]},
            "workspace": {
                "server": self.server,
                "datacenter": "DC0",
                "folder": f"/DC0/vm/{CLUSTER_ID}",
                "datastore": "/DC0/datastore/LocalDS_0",
                "resourcePool": "/DC0/host/DC0_C0//Resources",
                **({"vmGroup": GROUP} if self.has_vm_group else {}),
            },
            "credentialsSecret": {"name": self.credentials_secret},
            "userDataSecret": {"name": USER_DATA_SECRET},
        }

    async def stock_catalogue(self):
        self.add_vm("large", power_on=False, numCPUs=6, memoryMB=12288)

    def vcenter_section(self):
        return f'[VirtualCenter "{self.server}"]\nport = "{URL(self.proxy.url).port}"\n'

    def config_maps(self):
        labels = '[Labels]\nregion = "openshift-region"\nzone = "openshift-zone"\n'
        return {CLOUD_CONFIG: {"cloud.conf": self.vcenter_section() + labels}}

    def credentials(self):
        return {f"{self.server}.username": USERNAME, f"{self.server}.password": self.proxy.passwords[-1]}

    async def other_account_credentials(self):
        """Their password leads to a second vCenter under the same host name, furnished like the first."""
        if self.other is None:
            self.other = await self._start_another()
            self.proxy.other = self.other.proxy
        return self.other.credentials()

    def secret_values(self):
        return self.proxy.passwords + (self.other.secret_values() if self.other else [])

    async def rotate_credentials(self):
        self.proxy.revoke()

    def new_vms(self):
        return [vm for vm in self.vcenter.vms() if vm not in self._vms]

    async def instances(self):
        here = [instance_of(vm) for vm in self.new_vms()]
        elsewhere = await self.other.instances() if self.other else []
        return here + [replace(each, in_other_account=True) for each in elsewhere]

    async def leftovers(self):
        members = [f"{vm._moId} in {GROUP}" for vm in self.vcenter.group(self.cluster, GROUP)]
        files = sorted(set(self.vcenter.disk_files()) - self._files)
        elsewhere = await self.other.leftovers() if self.other else []
        return [vm.name for vm in self.new_vms()] + files + members + elsewhere

    async def destroy(self, wanted):
        vm = self._vm(wanted)
        others = [member for member in self.vcenter.group(self.cluster, GROUP) if member != vm]
        self.vcenter.set_group(self.cluster, GROUP, others)
        done(vm.PowerOff())
        done(vm.Destroy())

    def _vm(self, wanted):
        return next(vm for vm in self.new_vms() if provider_id(vm) == wanted)

    def tag_key(self, name):
        return self.vcenter.add_tag(self.vcenter.add_category(f"for-{name}"), name)

    async def tags_of(self, provider_id):
        return [dict.fromkeys(self.vcenter.tags_on(self._vm(provider_id)), "")]

    async def tag_by_hand(self, provider_id, key):
        self.vcenter.set_tag(key, self._vm(provider_id))

    async def publish_image(self):
        """As an image pipeline does: the earlier template gives up its name."""
        if self._published:
            done(self._published[-1].Rename(f"workers-{len(self._published)}"))
        files = set(self.vcenter.disk_files())
        template = self.add_vm(f"build-{len(self._published)}", power_on=False)
        done(template.Rename("workers"))
        self._published.append(template)
        self._vms.add(template)
        self._files |= set(self.vcenter.disk_files()) - files
        return template._moId

    async def image_of(self, provider_id):
        clones = (parse(call.body) for call in self.proxy.sent("CloneVM_Task"))
        return {clone.findtext("name"): clone.findtext("_this") for clone in clones}[self._vm(provider_id).name]

    async def launch_as_upstream(self, machine_name, machine_uid, namespace, cluster_id):
        settings = options({"guestinfo.hostname": machine_name})
        vm = self.add_vm(machine_name, annotation=machine_name, instanceUuid=machine_uid, extraConfig=settings)
        if self.has_vm_group:
            self.vcenter.set_group(self.cluster, GROUP, [*self.vcenter.group(self.cluster, GROUP), vm])
        if cluster_id not in self._cluster_tags:
            category = self.vcenter.add_category(f"openshift-{cluster_id}")
            self._cluster_tags[cluster_id] = self.vcenter.add_tag(category, cluster_id)
        if tag := self._cluster_tags[cluster_id]:
            self.vcenter.set_tag(tag, vm)
        return provider_id(vm)


def provider_id(vm):
    return f"vsphere://{vm.config.uuid}"


def instance_of(vm):
    config = vm.config  # each look at it is a call, with a large answer
    settings = {option.key: option.value for option in config.extraConfig}
    user_data = settings.get("guestinfo.ignition.config.data") or settings.get("guestinfo.userdata", "")
    return CloudInstance(config.name, f"vsphere://{config.uuid}", None, base64.b64decode(user_data))


@contextlib.asynccontextmanager
async def start(clock, tmp_path, server="127.0.0.1", api_version="7.0.0.0"):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(server).configure_cert(tls)
    authority.cert_pem.write_to_path(trusted := tmp_path / "trusted.pem", append=True)
    environ = {"SSL_CERT_FILE": str(trusted), "no_proxy": "*"}
    proxies = []
    async with contextlib.AsyncExitStack() as stack:

        async def serve(name):
            vcenter = await stack.enter_async_context(simulate(tmp_path / f"vcsim-{name}", api_version))
            proxy = await stack.enter_async_context(VCenterProxy(vcenter, clock).serving(tls, vcenter.tls))
            proxies.append(proxy)
            return VSphereBackend(vcenter, proxy, server, environ, lambda: serve(f"{name}-other"))

        yield await serve(server)
    assert [call for proxy in proxies for call in proxy.authority.unlisted] == []
