"""A vcsim of the test's own, and an administrator who goes to it past the proxy."""

import asyncio
import contextlib
import http.client
import json
import shutil
import ssl
from base64 import b64encode

from pyVmomi import SoapStubAdapter, vim, vmodl

from tests.support.clock import eventually
from tests.support.testbed import started

USERNAME, PASSWORD = "user", "testbed"
Device = vim.vm.device


class VCenter:
    """Its calls block, briefly."""

    def __init__(self, port, state):
        self.port, self._state = port, state
        self.tls = ssl.create_default_context(cafile=state / "ca.pem")
        self._stubs = []
        self._single_categories = set()
        self._service = vim.ServiceInstance("ServiceInstance", self.stub("vim.version.v7_0", "/sdk"))
        self.content = self._service.RetrieveContent()
        self.content.sessionManager.Login(USERNAME, PASSWORD)
        self.cookie = self._service._stub.cookie
        # vcsim knows a reference that is passed as a task's result only by the longer name.
        self._service._stub.requestModifierList.append(
            lambda request: request.replace(b'type="ManagedObject"', b'type="ManagedObjectReference"')
        )
        self._http = http.client.HTTPSConnection("127.0.0.1", port, context=self.tls)
        self._headers = {"Authorization": f"Basic {b64encode(f'{USERNAME}:{PASSWORD}'.encode()).decode()}"}
        self._headers = {"vmware-api-session-id": self.rest("POST", "session")}

    def close(self):
        self._http.close()
        for stub in self._stubs:
            stub.DropConnections()

    def stub(self, version, path):
        """For one of its SOAP services, in the administrator's session."""
        stub = SoapStubAdapter("127.0.0.1", self.port, version=version, path=path, sslContext=self.tls)
        stub.cookie = self._stubs[0].cookie if self._stubs else ""
        self._stubs.append(stub)
        return stub

    def ref(self, kind, identifier):
        return kind(identifier, self._service._stub)

    def at(self, path):
        return self.content.searchIndex.FindByInventoryPath(path)

    def vms(self):
        view = self.content.viewManager.CreateContainerView(self.content.rootFolder, [vim.VirtualMachine], True)
        try:
            return list(view.view)
        finally:
            view.Destroy()

    def vm_of(self, machine):
        return self.content.searchIndex.FindByUuid(None, machine["metadata"]["uid"], True, True)

    def is_template(self, identifier):
        """False for a VM that does not exist."""
        with contextlib.suppress(vmodl.fault.ManagedObjectNotFound):
            return bool(self.ref(vim.VirtualMachine, identifier).summary.config.template)
        return False

    def disk_files(self):
        """Below their datastore."""
        return sorted("/".join(path.parts[-2:]) for path in self._state.rglob("*.vmdk") if "-flat" not in path.name)

    def add_vm(self, name, folder, pool, *, power_on=True, **config):
        spec = vim.vm.CloneSpec(location=vim.vm.RelocateSpec(pool=pool), config=vim.vm.ConfigSpec(**config))
        spec.powerOn = spec.template = False
        vm = done(self.at("DC0/vm/DC0_C0_RP0_VM0").Clone(folder, name, spec))
        if power_on:
            done(vm.PowerOn())
        return vm

    def add_datastore(self, cluster, name):
        (directory := self._state / name).mkdir()
        for host in cluster.host:
            host.configManager.datastoreSystem.CreateLocalDatastore(name, str(directory))

    def attach_disk(self, vm, file):
        """Make the file, as a storage driver would, and attach it."""
        datacenter = self.at("DC0")
        self.content.fileManager.MakeDirectory(file.rpartition("/")[0], datacenter, True)
        spec = vim.VirtualDiskManager.FileBackedVirtualDiskSpec(
            diskType="thin", adapterType="lsiLogic", capacityKb=1024
        )
        self.content.virtualDiskManager.CreateVirtualDisk(file, datacenter, spec)
        backing = Device.VirtualDisk.FlatVer2BackingInfo(fileName=file, diskMode="independent_persistent")
        controller = devices_of(vm, Device.VirtualDisk)[0].controllerKey
        disk = Device.VirtualDisk(key=-1, controllerKey=controller, unitNumber=12, capacityInKB=1024, backing=backing)
        done(vm.Reconfigure(vim.vm.ConfigSpec(deviceChange=[Device.VirtualDeviceSpec(operation="add", device=disk)])))

    def report_ip(self, vm, ip):
        done(vm.Reconfigure(vim.vm.ConfigSpec(extraConfig=options({"SET.guest.ipAddress": ip}))))

    def set_group(self, cluster, name, members, operation="edit"):
        change = vim.cluster.GroupSpec(operation=operation, info=vim.cluster.VmGroup(name=name, vm=members))
        done(cluster.ReconfigureEx(vim.cluster.ConfigSpecEx(groupSpec=[change]), True))

    def group(self, cluster, name):
        return next(list(group.vm) for group in cluster.configurationEx.group if group.name == name)

    def hold_task(self, entity, name):
        """One that runs until its `SetState` is called."""
        return self.ref(vim.TaskManager, "held").CreateTask(entity, name, None, False).task

    def expire_task(self, task):
        self._control(f"expire-task/{task._moId}")

    def other_sessions(self):
        manager = self.content.sessionManager
        return [session.key for session in manager.sessionList if session.key != manager.currentSession.key]

    def end_other_sessions(self):
        if keys := self.other_sessions():
            self.content.sessionManager.TerminateSession(keys)

    def rest(self, method, path, body=None):
        self._http.request(method, f"/rest/com/vmware/cis/{path}", body and json.dumps(body), self._headers)
        reply = self._http.getresponse()
        content = reply.read()
        assert reply.status == 200, content
        return json.loads(content or "{}").get("value")

    def add_category(self, name, cardinality="MULTIPLE"):
        spec = {"name": name, "description": "", "cardinality": cardinality, "associable_types": []}
        category = self.rest("POST", "tagging/category", {"create_spec": spec})
        if cardinality == "SINGLE":
            self._single_categories.add(category)
        return category

    def violates_cardinality(self, tag, object_id):
        """Whether the object has another tag of a category that allows it only one. vcsim does not check that."""
        for category in self._single_categories:
            rivals = set(self.rest("POST", f"tagging/tag/id:{category}?~action=list-tags-for-category"))
            if tag in rivals:
                borne = self.rest(
                    "POST", "tagging/tag-association?~action=list-attached-tags", {"object_id": object_id}
                )
                return not (rivals - {tag}).isdisjoint(borne or ())
        return False

    def add_tag(self, category, name, *objects):
        tag = self.rest("POST", "tagging/tag", {"create_spec": {"name": name, "category_id": category}})
        for each in objects:
            self.set_tag(tag, each)
        return tag

    def add_tags(self, category, count):
        self._control(f"add-tags?category={category}&count={count}")

    def set_tag(self, tag, entity, action="attach"):
        self.rest("POST", f"tagging/tag-association/id:{tag}?~action={action}", _object_id(entity))

    def tags_on(self, entity):
        return set(self.rest("POST", "tagging/tag-association?~action=list-attached-tags", _object_id(entity)) or ())

    def _control(self, path):
        self._http.request("POST", f"/testbed/{path}")
        self._http.getresponse().read()


def _object_id(entity):
    return {"object_id": {"type": entity._wsdlName, "id": entity._moId}}


def done(task):
    """vcsim's tasks have ended by the time that their call returns."""
    info = task.info
    assert info.state == "success", info.error
    return info.result


def options(settings):
    return [vim.option.OptionValue(key=key, value=value) for key, value in settings.items()]


def settings_of(vm):
    return {option.key: option.value for option in vm.config.extraConfig}


def devices_of(vm, kind):
    return sorted((each for each in vm.config.hardware.device if isinstance(each, kind)), key=lambda each: each.key)


@contextlib.asynccontextmanager
async def simulate(state, api_version="7.0.0.0"):
    """The shared testbed only lends its program and its certificate: a fresh simulator starts in a moment."""
    testbed = await asyncio.to_thread(started, "vcsim", "vcsim.env")
    state.mkdir()
    for name in ("ca.pem", "key.pem"):
        shutil.copy(testbed / "vcsim-state" / name, state)
    # It serves one call at a time and is short-lived, so more threads and frequent collections would only burn CPU.
    environ = {"TMPDIR": str(state), "GOMAXPROCS": "1", "GOGC": "800"}
    with (state / "vcsim.log").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            testbed / "vcsim", "0", state, api_version, env=environ, stdout=log, stderr=log
        )
    try:
        port = await eventually(lambda: (state / "port").exists() and (state / "port").read_text())
        with contextlib.closing(VCenter(int(port), state)) as vcenter:
            yield vcenter
    finally:
        process.kill()
        await process.wait()
