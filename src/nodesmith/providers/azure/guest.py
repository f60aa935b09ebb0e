"""A VM's osProfile: its name, its administrator and its user data."""

import base64
import functools
import secrets

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from nodesmith.api.core import Json
from nodesmith.providers.azure.spec import AzureSpec, OsType

ADMINISTRATOR = "capi"

# Windows does not run its custom data, so it logs on once to do that.
AUTO_LOGON = (
    "<AutoLogon><Username>{user}</Username><Password><Value>{password}</Value></Password>"
    "<Enabled>true</Enabled><LogonCount>1</LogonCount></AutoLogon>"
)
COMMAND = (
    "<SynchronousCommand><Description>{}</Description><CommandLine>{}</CommandLine><Order>{}</Order>"
    "</SynchronousCommand>"
)
FIRST_LOGON = "<FirstLogonCommands>{}{}</FirstLogonCommands>".format(
    COMMAND.format("Copy the user data", r'cmd /c "copy C:\AzureData\CustomData.bin C:\init.ps1"', 11),
    COMMAND.format(
        "Run the user data", r"powershell.exe -NonInteractive -ExecutionPolicy Bypass -File C:\init.ps1", 12
    ),
)


def os_profile(name: str, spec: AzureSpec, user_data: bytes) -> Json:
    password = f"{secrets.token_urlsafe(32)}aA1-"  # Azure insists on several kinds of character
    profile: Json = {
        "computerName": name,
        "adminUsername": ADMINISTRATOR,
        "adminPassword": password,
        "customData": base64.b64encode(user_data).decode() or None,
    }
    if spec.os_disk.os_type is OsType.LINUX:
        key = {"path": f"/home/{ADMINISTRATOR}/.ssh/authorized_keys", "keyData": spec.ssh_public_key or _useless_key()}
        return profile | {"linuxConfiguration": {"ssh": {"publicKeys": [key]}}}
    settings = {
        "AutoLogon": AUTO_LOGON.format(user=ADMINISTRATOR, password=password),
        "FirstLogonCommands": FIRST_LOGON,
    }
    unattended = [
        {
            "passName": "OobeSystem",
            "componentName": "Microsoft-Windows-Shell-Setup",
            "settingName": name,
            "content": xml,
        }
        for name, xml in settings.items()
    ]
    return profile | {
        "windowsConfiguration": {"enableAutomaticUpdates": False, "additionalUnattendContent": unattended}
    }


def secrets_in(profile: Json) -> list[str]:
    return [profile["adminPassword"], profile["customData"] or ""]


@functools.cache
def _useless_key() -> str:
    """Return a public key whose private half nobody has."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048).public_key()
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
