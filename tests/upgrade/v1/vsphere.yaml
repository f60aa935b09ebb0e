format: 1
namespace: test-hw6dm
time: '2026-12-31T09:49:20Z'
objects:
- apiVersion: v1
  kind: Node
  metadata:
    name: running
    uid: 6cdcb225-3777-430a-b8cc-4e158fe39a9b
    creationTimestamp: '2026-12-31T09:49:01Z'
    annotations: {machine.openshift.io/machine: test-hw6dm/running}
  spec: {providerID: 'vsphere://a6e6951f-1a57-5cf8-a390-db2b7389e7b0'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:49:19Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: {machineID: '', systemUUID: '', bootID: '', kernelVersion: '', osImage: '', containerRuntimeVersion: '', kubeletVersion: '',
      kubeProxyVersion: '', operatingSystem: '', architecture: ''}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: poweredOn}
    creationTimestamp: '2026-12-31T09:48:58Z'
    finalizers: [machine.machine.openshift.io]
    generation: 2
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/region: north, machine.openshift.io/zone: north-a}
    name: running
    namespace: test-hw6dm
    uid: 55d80107-c3bf-4f46-aa47-de34a690182d
  spec:
    providerID: vsphere://a6e6951f-1a57-5cf8-a390-db2b7389e7b0
    providerSpec: &id001
      value:
        apiVersion: machine.openshift.io/v1beta1
        credentialsSecret: {name: vsphere-cloud-credentials}
        dataDisks:
        - {name: scratch, sizeGiB: 1}
        diskGiB: 120
        kind: VSphereMachineProviderSpec
        memoryMiB: 8192
        network:
          devices:
          - {networkName: DC0_DVPG0}
        numCPUs: 4
        template: rhcos
        userDataSecret: {name: worker-user-data}
        workspace: {datacenter: DC0, datastore: /DC0/datastore/LocalDS_0, folder: /DC0/vm/testcluster-x7k2p, resourcePool: /DC0/host/DC0_C0//Resources,
          server: 127.0.0.1, vmGroup: zone-a-vms}
  status:
    addresses:
    - {address: running, type: InternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:49:06Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:49:19Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:49:19Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:49:06Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:49:19Z'
    nodeRef: {kind: Node, name: running, uid: 6cdcb225-3777-430a-b8cc-4e158fe39a9b}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:49:19Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreation}
      instanceId: a6e6951f-1a57-5cf8-a390-db2b7389e7b0
      instanceState: poweredOn
      nodesmith:
        existence: Seen
        location: {credentialsSecret: vsphere-cloud-credentials, server: 127.0.0.1}
        plan: {datacenter: datacenter-2, folder: folder-68, template: vm-71, vmGroup: zone-a-vms}
        provider: vsphere
        seenAt: '2026-12-31T09:49:19Z'
      taskRef: task-77
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T09:49:01Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unsent
    namespace: test-hw6dm
    uid: 76db84c8-5fc9-4d42-be97-8c85eda1dc1c
  spec:
    providerSpec: *id001
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:49:20Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:49:20Z', message: Instance has not been created, reason: InstanceNotCreated, severity: Warning,
      status: 'False', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:49:20Z', message: launching, reason: Launching, severity: Info, status: 'False',
      type: Settled}
    - {lastTransitionTime: '2026-12-31T09:49:20Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:49:20Z'
    phase: Provisioning
    providerStatus:
      nodesmith:
        existence: InDoubt
        location: {credentialsSecret: vsphere-cloud-credentials, server: 127.0.0.1}
        plan: {datacenter: datacenter-2, folder: folder-68, template: vm-71, vmGroup: zone-a-vms}
        provider: vsphere
