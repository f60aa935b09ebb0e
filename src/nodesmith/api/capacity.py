"""The annotations from which the cluster autoscaler learns what a Node of a MachineSet would be, when it has none."""

import re
from decimal import Decimal

# The older family, which only OpenShift's autoscaler reads.
VCPU = "machine.openshift.io/vCPU"
MEMORY_MIB = "machine.openshift.io/memoryMb"
GPU = "machine.openshift.io/GPU"

# The newer family, which outranks it.
CPU = "capacity.cluster-autoscaler.kubernetes.io/cpu"
MEMORY = "capacity.cluster-autoscaler.kubernetes.io/memory"
GPU_COUNT = "capacity.cluster-autoscaler.kubernetes.io/gpu-count"
GPU_TYPE = "capacity.cluster-autoscaler.kubernetes.io/gpu-type"
DISK = "capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk"  # the resource ephemeral-storage
LABELS = "capacity.cluster-autoscaler.kubernetes.io/labels"
TAINTS = "capacity.cluster-autoscaler.kubernetes.io/taints"

PINNED = "nodesmith.dev/capacity-pinned"
RESERVED = "nodesmith.dev/capacity-reserved"
APPLIED = "nodesmith.dev/capacity-applied"

ARCHITECTURE_LABEL = "kubernetes.io/arch"
ACCELERATOR_LABEL = "cluster-api/accelerator"

MULTIPLES = {
    "": Decimal(1),
    "m": Decimal("0.001"),
    **{suffix: Decimal(1000**power) for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Decimal(1024**power) for power, suffix in enumerate("KMGTPE", 1)},
}
QUANTITY = re.compile(rf"\+?([0-9]{{1,19}}(?:\.[0-9]*)?|\.[0-9]+)(?:([eE][+-]?[0-9]{{1,2}})|({'|'.join(MULTIPLES)}))")
COUNT = re.compile(r"\+?[0-9]{1,18}")


def parse_quantity(text: str) -> Decimal | None:
    """Parse a quantity such as "4", "500m" or "16Gi". Return None if it is negative, or is no quantity."""
    if not (match := QUANTITY.fullmatch(text)):
        return None
    number, exponent, suffix = match.groups("")
    return Decimal(number + exponent) * MULTIPLES[suffix]


def parse_count(text: str) -> int | None:
    """Parse a whole number as Go does. Return None if it is negative, or is no whole number."""
    return int(text) if COUNT.fullmatch(text) else None
