"""The outcome of deleting a volume, which vcsim always gives as a success."""

from types import SimpleNamespace

import pytest
from pyVmomi import vim

from nodesmith.cloud.errors import Transient
from nodesmith.providers.vsphere.install.storage import delete_volume
from nodesmith.providers.vsphere.soap import Soap
from tests.providers.vsphere.proxy import soap_reply
from tests.providers.vsphere.replies import client

VOLUME = vim.cns.Volume(volumeId=vim.cns.VolumeId(id="volume-1"))
TASK = '<returnval type="Task">task-1</returnval>'
STATE = '<propSet><name>info.state</name><val xsi:type="TaskInfoState">success</val></propSet>'
RESULT = (
    '<propSet><name>info.result</name><val xsi:type="CnsVolumeOperationBatchResult">'
    "<volumeResults><volumeId><id>volume-1</id></volumeId>{}</volumeResults></val></propSet>"
)
IN_USE = '<fault><fault xsi:type="ResourceInUse"></fault><localizedMessage>It is attached.</localizedMessage></fault>'


async def delete(clock, fault):
    def answer(request, body):
        if "<CnsDeleteVolume" in body:
            return soap_reply("CnsDeleteVolume", TASK)
        # As vCenter, which leaves out what the version that it is asked in has no type for.
        result = RESULT.format(fault) if request.headers["SOAPAction"].startswith('"urn:vsan/') else ""
        task = f'<objects><obj type="Task">task-1</obj>{STATE}{result}</objects>'
        return soap_reply("RetrievePropertiesEx", f"<returnval>{task}</returnval>")

    async with client(Soap, clock, answer) as soap:
        await delete_volume(SimpleNamespace(soap=soap), VOLUME)


async def test_a_volume_that_is_refused_says_why_though_its_task_succeeds(clock):
    await delete(clock, "")
    with pytest.raises(Transient, match=r"deleting the volume failed: It is attached \(ResourceInUse\)"):
        await delete(clock, IN_USE)
