"""How a provider tells the machines that the installer launches, before they have Machines, from all others."""

import uuid

# A stand-in's UID gives its idempotency token, so every release must derive the same one.
UID_NAMESPACE = uuid.UUID("6f0c6b1e-5d1f-4b0a-9a57-3c1d0f6e2a44")


def installer_uid(machine_name: str) -> str:
    """Return the UID of the stand-in Machine by which the installer launches this machine."""
    return str(uuid.uuid5(UID_NAMESPACE, machine_name))


def installer_mark(cluster_id: str) -> str:
    """Return the mark for a cloud that takes no tag in the creating call. It is stored data."""
    return f"Made by nodesmith install for {cluster_id}"
