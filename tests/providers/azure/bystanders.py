from nodesmith.providers.azure.simulator.store import PUBLIC_IPS, resource_id
from tests.providers.azure.backend import GROUP
from tests.support.backend import CLUSTER_ID
from tests.support.orphans import POOL


async def furnish(backend, namespace):
    compute, owned = backend.azure.compute, {f"kubernetes.io_cluster.{CLUSTER_ID}": "owned"}
    compute.remove_vm(backend.add_vm(bootstrap := f"{CLUSTER_ID}-bootstrap"))
    backend.add_vm(f"{POOL}-22222", f"{CLUSTER_ID}-2")
    backend.add_vm(f"{POOL}-sssss", None).body["tags"] = dict.fromkeys(owned, "shared")
    backend.add_vm(f"{POOL}-ccccc", None).body["tags"] = owned | {"sigs.k8s.io_cluster-api-provider-azure_role": "node"}
    compute.add_disk(GROUP, f"{POOL}-ddddd_kept", "westus", owned)
    compute.add_disk(GROUP, "pvc-1", "westus", owned)
    compute.add_disk(GROUP, f"{POOL}-vvvvv_OSDisk", "westus", owned | {"kubernetes.io-created-for-pv-name": "pvc-2"})
    for name, tags in (("pip-v4", {}), ("a1b2-bcdfg", {"k8s-azure-service": "default/web"})):
        body = {"location": "westus", "tags": owned | tags, "properties": {}}
        backend.azure.network.put_public_ip(resource_id(GROUP, PUBLIC_IPS, f"{CLUSTER_ID}-{name}"), body)
    backend.store.settle(everything=True)
    return {
        ("interface", f"{bootstrap}-nic"): "Installer",
        ("address", f"{CLUSTER_ID}-{bootstrap}"): "Installer",
        ("disk", f"{bootstrap}_OSDisk"): "Installer",
        ("instance", f"{POOL}-ccccc"): "Doubtful",
        ("disk", f"{POOL}-ddddd_kept"): "Doubtful",
        ("address", f"{CLUSTER_ID}-pip-v4"): "Doubtful",
    }
