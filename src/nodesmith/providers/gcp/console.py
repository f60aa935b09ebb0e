"""An instance's first serial port."""

from nodesmith.cloud.provider import CONSOLE_BYTES
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.scope import Scope


class _Output(Resource, frozen=True):
    contents: str = ""


async def serial_output(scope: Scope, name: str) -> str:
    path = f"{scope.location.zone_path}/instances/{name}/serialPort"
    call = Call("instances.getSerialPortOutput", path, query={"start": str(-CONSOLE_BYTES)})
    return (await scope.account.call(call, _Output)).contents
