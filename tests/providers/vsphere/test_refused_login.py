"""What callers are told while a refused login is remembered."""

import pytest

from nodesmith.cloud.errors import Unauthorized
from nodesmith.providers.vsphere.transport import Login


async def test_each_caller_gets_the_remembered_refusal(clock):
    tries = []

    async def endpoint():
        return "vcenter"

    async def log_in(where):
        tries.append(where)
        raise Unauthorized("wrong password", code="InvalidLogin")

    login = Login(clock, endpoint, log_in, log_out=None)
    for _ in range(3):
        with pytest.raises(Unauthorized, match="wrong password") as raised:
            await login.open()
        assert raised.value.code == "InvalidLogin"
    assert tries == ["vcenter"]
