format: 1
namespace: test-vckbd
time: '2026-12-31T09:46:23Z'
objects:
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-b5l48
    uid: 339b5ed4-71a3-4f49-8c8b-7a3cf2958e40
    creationTimestamp: '2026-12-31T09:45:25Z'
    annotations: {machine.openshift.io/machine: test-vckbd/rolling-b5l48}
  spec: {providerID: 'azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/rolling-b5l48'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:43Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: &id001 {machineID: '', systemUUID: '', bootID: '', kernelVersion: '', osImage: '', containerRuntimeVersion: '',
      kubeletVersion: '', kubeProxyVersion: '', operatingSystem: '', architecture: ''}
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-fmvv5
    uid: fb21fc25-8041-4865-aea3-0f4ccdf6ec7b
    creationTimestamp: '2026-12-31T09:45:23Z'
    annotations: {machine.openshift.io/machine: test-vckbd/rolling-fmvv5}
  spec: {providerID: 'azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/rolling-fmvv5'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:34Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: *id001
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-h7f26
    uid: 8dc18605-371e-4a9c-b903-44eb1de8cc38
    creationTimestamp: '2026-12-31T09:45:23Z'
    annotations: {machine.openshift.io/machine: test-vckbd/rolling-h7f26}
  spec: {providerID: 'azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/rolling-h7f26'}
  status: &id002
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:35Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: *id001
- apiVersion: v1
  kind: Node
  metadata:
    name: steady-2wgvv
    uid: ae7cd113-8464-46d5-a369-bd3acfee6124
    creationTimestamp: '2026-12-31T09:45:23Z'
    annotations: {machine.openshift.io/machine: test-vckbd/steady-2wgvv}
  spec: {providerID: 'azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/steady-2wgvv'}
  status: *id002
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: Running, nodesmith.dev/replaces: rolling-fmvv5, nodesmith.dev/template: bc7b0510d941394e}
    creationTimestamp: '2026-12-31T09:45:28Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: &id003 {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling,
      machine.openshift.io/instance-type: Standard_D8s_v3, machine.openshift.io/region: westus, machine.openshift.io/zone: '0'}
    name: rolling-4gl65
    namespace: test-vckbd
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 8e5c311a-3494-448f-ac85-816a67ef734c}
    uid: f3bfd92b-8434-4a7d-8d09-94a7008ac7ab
  spec:
    providerID: azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/rolling-4gl65
    providerSpec: &id004
      value:
        apiVersion: machine.openshift.io/v1beta1
        credentialsSecret: {name: azure-cloud-credentials}
        dataDisks:
        - {deletionPolicy: Delete, diskSizeGB: 8, lun: 0, nameSuffix: scratch}
        image: {resourceID: /resourceGroups/Cluster-RG/providers/Microsoft.Compute/images/rhcos}
        kind: AzureMachineProviderSpec
        location: westus
        networkResourceGroup: network-rg
        osDisk:
          diskSizeGB: 128
          managedDisk: {storageAccountType: Premium_LRS}
          osType: Linux
        publicIP: true
        publicLoadBalancer: public
        resourceGroup: Cluster-RG
        subnet: workers
        userDataSecret: {name: worker-user-data}
        vmSize: Standard_D8s_v3
        vnet: vnet
  status:
    addresses:
    - {address: rolling-4gl65, type: Hostname}
    - {address: rolling-4gl65, type: InternalDNS}
    - {address: rolling-4gl65.sandbox.internal.cloudapp.invalid, type: InternalDNS}
    - {address: 127.16.0.6, type: InternalIP}
    - {address: 127.32.0.6, type: ExternalIP}
    - {address: testcluster-x7k2p-rolling-4gl65.westus.cloudapp.invalid, type: ExternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:46:05Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:46:09Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:46:09Z', message: 'the instance is Running, and no Node has joined; if none does,
        check its console and user data', reason: AwaitingNode, severity: Info, status: 'False', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:46:05Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:46:09Z'
    phase: Provisioned
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:46:09Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      nodesmith:
        existence: Seen
        location: &id005 {cluster: testcluster-x7k2p, credentialsNamespace: test-vckbd, credentialsSecret: azure-cloud-credentials,
          region: westus, resourceGroup: Cluster-RG, subscription: 5a4db0c5-0000-4000-8000-5a4db0c50000}
        plan:
          automaticSet: testcluster-x7k2p_rolling-as
          disposableDisks: [scratch]
          networkGroup: network-rg
          region: westus
          size: Standard_D8s_v3
        provider: azure
        seenAt: '2026-12-31T09:46:09Z'
      vmId: /subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/Cluster-RG/providers/Microsoft.Compute/virtualMachines/rolling-4gl65
      vmState: Running
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: Running, nodesmith.dev/replaces: rolling-fm769, nodesmith.dev/template: bc7b0510d941394e}
    creationTimestamp: '2026-12-31T09:45:23Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: *id003
    name: rolling-b5l48
    namespace: test-vckbd
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 8e5c311a-3494-448f-ac85-816a67ef734c}
    uid: 60f29736-3930-4a4d-b8d9-40826e66a398
  spec:
    providerID: azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/rolling-b5l48
    providerSpec: *id004
  status:
    addresses:
    - {address: rolling-b5l48, type: Hostname}
    - {address: rolling-b5l48, type: InternalDNS}
    - {address: rolling-b5l48.sandbox.internal.cloudapp.invalid, type: InternalDNS}
    - {address: 127.16.0.5, type: InternalIP}
    - {address: 127.32.0.5, type: ExternalIP}
    - {address: testcluster-x7k2p-rolling-b5l48.westus.cloudapp.invalid, type: ExternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:37Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:43Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:43Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:37Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:43Z'
    nodeRef: {kind: Node, name: rolling-b5l48, uid: 339b5ed4-71a3-4f49-8c8b-7a3cf2958e40}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:43Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      nodesmith:
        existence: Seen
        location: *id005
        plan:
          automaticSet: testcluster-x7k2p_rolling-as
          disposableDisks: [scratch]
          networkGroup: network-rg
          region: westus
          size: Standard_D8s_v3
        provider: azure
        seenAt: '2026-12-31T09:45:43Z'
      vmId: /subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/Cluster-RG/providers/Microsoft.Compute/virtualMachines/rolling-b5l48
      vmState: Running
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: Running}
    creationTimestamp: '2026-12-31T09:45:20Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling,
      machine.openshift.io/instance-type: Standard_D4s_v3, machine.openshift.io/region: westus, machine.openshift.io/zone: '1'}
    name: rolling-fmvv5
    namespace: test-vckbd
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 8e5c311a-3494-448f-ac85-816a67ef734c}
    uid: 0a87aed6-b682-434e-b402-a9987d45a5c2
  spec:
    providerID: azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/rolling-fmvv5
    providerSpec: &id006
      value:
        apiVersion: machine.openshift.io/v1beta1
        credentialsSecret: {name: azure-cloud-credentials}
        dataDisks:
        - {deletionPolicy: Delete, diskSizeGB: 8, lun: 0, nameSuffix: scratch}
        image: {resourceID: /resourceGroups/Cluster-RG/providers/Microsoft.Compute/images/rhcos}
        kind: AzureMachineProviderSpec
        location: westus
        networkResourceGroup: network-rg
        osDisk:
          diskSizeGB: 128
          managedDisk: {storageAccountType: Premium_LRS}
          osType: Linux
        publicIP: true
        publicLoadBalancer: public
        resourceGroup: Cluster-RG
        subnet: workers
        userDataSecret: {name: worker-user-data}
        vmSize: Standard_D4s_v3
        vnet: vnet
  status:
    addresses:
    - {address: rolling-fmvv5, type: Hostname}
    - {address: rolling-fmvv5, type: InternalDNS}
    - {address: rolling-fmvv5.sandbox.internal.cloudapp.invalid, type: InternalDNS}
    - {address: 127.16.0.2, type: InternalIP}
    - {address: 127.32.0.4, type: ExternalIP}
    - {address: testcluster-x7k2p-rolling-fmvv5.westus.cloudapp.invalid, type: ExternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:33Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:34Z'
    nodeRef: {kind: Node, name: rolling-fmvv5, uid: fb21fc25-8041-4865-aea3-0f4ccdf6ec7b}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:33Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      nodesmith: &id007
        existence: Seen
        location: *id005
        plan:
          automaticSet: testcluster-x7k2p_rolling-as
          disposableDisks: [scratch]
          networkGroup: network-rg
          region: westus
          size: Standard_D4s_v3
        provider: azure
        seenAt: '2026-12-31T09:45:33Z'
      vmId: /subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/Cluster-RG/providers/Microsoft.Compute/virtualMachines/rolling-fmvv5
      vmState: Running
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: Running}
    creationTimestamp: '2026-12-31T09:45:20Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling,
      machine.openshift.io/instance-type: Standard_D4s_v3, machine.openshift.io/region: westus, machine.openshift.io/zone: '2'}
    name: rolling-h7f26
    namespace: test-vckbd
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 8e5c311a-3494-448f-ac85-816a67ef734c}
    uid: ee38132c-7b49-4f91-b157-95c45b9d6621
  spec:
    providerID: azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/rolling-h7f26
    providerSpec: *id006
  status:
    addresses:
    - {address: rolling-h7f26, type: Hostname}
    - {address: rolling-h7f26, type: InternalDNS}
    - {address: rolling-h7f26.sandbox.internal.cloudapp.invalid, type: InternalDNS}
    - {address: 127.16.0.3, type: InternalIP}
    - {address: 127.32.0.3, type: ExternalIP}
    - {address: testcluster-x7k2p-rolling-h7f26.westus.cloudapp.invalid, type: ExternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:33Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:35Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:35Z'
    nodeRef: {kind: Node, name: rolling-h7f26, uid: 8dc18605-371e-4a9c-b903-44eb1de8cc38}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:33Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      nodesmith: *id007
      vmId: /subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/Cluster-RG/providers/Microsoft.Compute/virtualMachines/rolling-h7f26
      vmState: Running
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: Running}
    creationTimestamp: '2026-12-31T09:45:20Z'
    finalizers: [machine.machine.openshift.io]
    generateName: steady-
    generation: 2
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: steady,
      machine.openshift.io/instance-type: Standard_D4s_v3, machine.openshift.io/region: westus, machine.openshift.io/zone: '0'}
    name: steady-2wgvv
    namespace: test-vckbd
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: steady,
      uid: 199eafa7-0293-43be-a2f5-a957aa6bdc76}
    uid: 63079ba8-26eb-4fe7-95f7-0155a379e09c
  spec:
    providerID: azure:///subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/cluster-rg/providers/Microsoft.Compute/virtualMachines/steady-2wgvv
    providerSpec: *id006
  status:
    addresses:
    - {address: steady-2wgvv, type: Hostname}
    - {address: steady-2wgvv, type: InternalDNS}
    - {address: steady-2wgvv.sandbox.internal.cloudapp.invalid, type: InternalDNS}
    - {address: 127.16.0.4, type: InternalIP}
    - {address: 127.32.0.1, type: ExternalIP}
    - {address: testcluster-x7k2p-steady-2wgvv.westus.cloudapp.invalid, type: ExternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:33Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:35Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:35Z'
    nodeRef: {kind: Node, name: steady-2wgvv, uid: ae7cd113-8464-46d5-a369-bd3acfee6124}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:33Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      nodesmith:
        existence: Seen
        location: *id005
        plan:
          automaticSet: testcluster-x7k2p_steady-as
          disposableDisks: [scratch]
          networkGroup: network-rg
          region: westus
          size: Standard_D4s_v3
        provider: azure
        seenAt: '2026-12-31T09:45:33Z'
      vmId: /subscriptions/5a4db0c5-0000-4000-8000-5a4db0c50000/resourceGroups/Cluster-RG/providers/Microsoft.Compute/virtualMachines/steady-2wgvv
      vmState: Running
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T09:45:28Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unanswered
    namespace: test-vckbd
    uid: f7c0bcbc-1d4f-4710-9962-63fccfd394e1
  spec: &id008
    providerSpec: *id006
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:46:10Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:46:10Z', message: Instance has not been created, reason: InstanceNotCreated, severity: Warning,
      status: 'False', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:46:11Z', message: waiting for the public address testcluster-x7k2p-unanswered, reason: Launching,
      severity: Info, status: 'False', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:46:10Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:46:11Z'
    phase: Provisioning
    providerStatus: &id009
      nodesmith:
        existence: InDoubt
        location: *id005
        plan:
          disposableDisks: [scratch]
          networkGroup: network-rg
          region: westus
          size: Standard_D4s_v3
        provider: azure
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T09:45:29Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unsent
    namespace: test-vckbd
    uid: d9349462-c2db-4a70-9f4c-681c3ff42a8d
  spec: *id008
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:46:13Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:46:13Z', message: Instance has not been created, reason: InstanceNotCreated, severity: Warning,
      status: 'False', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:46:13Z', message: launching, reason: Launching, severity: Info, status: 'False',
      type: Settled}
    - {lastTransitionTime: '2026-12-31T09:46:13Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:46:13Z'
    phase: Provisioning
    providerStatus: *id009
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineSet
  metadata:
    annotations: {capacity.cluster-autoscaler.kubernetes.io/cpu: '8', capacity.cluster-autoscaler.kubernetes.io/gpu-count: '0',
      capacity.cluster-autoscaler.kubernetes.io/gpu-type: '', capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=amd64,
      capacity.cluster-autoscaler.kubernetes.io/memory: '34359738368', machine.openshift.io/GPU: '0', machine.openshift.io/memoryMb: '32768',
      machine.openshift.io/vCPU: '8', nodesmith.dev/capacity-applied: '{"GPU":"0","cpu":"8","gpu-count":"0","labels":"kubernetes.io/arch=amd64","memory":"34359738368","memoryMb":"32768","vCPU":"8"}'}
    creationTimestamp: '2026-12-31T09:45:19Z'
    generation: 2
    name: rolling
    namespace: test-vckbd
    uid: 8e5c311a-3494-448f-ac85-816a67ef734c
  spec:
    replicas: 3
    selector:
      matchLabels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling}
    template:
      metadata:
        labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling}
      spec:
        providerSpec: *id004
  status:
    availableReplicas: 3
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:22Z', status: 'True', type: MachinesUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:22Z', status: 'True', type: RemovalsUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:22Z', status: 'True', type: Scalable}
    fullyLabeledReplicas: 4
    labelSelector: machine.openshift.io/cluster-api-cluster=testcluster-x7k2p,machine.openshift.io/cluster-api-machineset=rolling
    observedGeneration: 2
    readyReplicas: 3
    replicas: 4
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineSet
  metadata:
    annotations: {capacity.cluster-autoscaler.kubernetes.io/cpu: '4', capacity.cluster-autoscaler.kubernetes.io/gpu-count: '0',
      capacity.cluster-autoscaler.kubernetes.io/gpu-type: '', capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=amd64,
      capacity.cluster-autoscaler.kubernetes.io/memory: '17179869184', machine.openshift.io/GPU: '0', machine.openshift.io/memoryMb: '16384',
      machine.openshift.io/vCPU: '4', nodesmith.dev/capacity-applied: '{"GPU":"0","cpu":"4","gpu-count":"0","labels":"kubernetes.io/arch=amd64","memory":"17179869184","memoryMb":"16384","vCPU":"4"}'}
    creationTimestamp: '2026-12-31T09:45:19Z'
    generation: 1
    name: steady
    namespace: test-vckbd
    uid: 199eafa7-0293-43be-a2f5-a957aa6bdc76
  spec:
    replicas: 1
    selector:
      matchLabels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: steady}
    template:
      metadata:
        labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: steady}
      spec: *id008
  status:
    availableReplicas: 1
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:22Z', status: 'True', type: MachinesUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:22Z', status: 'True', type: RemovalsUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:22Z', status: 'True', type: Scalable}
    fullyLabeledReplicas: 1
    labelSelector: machine.openshift.io/cluster-api-cluster=testcluster-x7k2p,machine.openshift.io/cluster-api-machineset=steady
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
- apiVersion: nodesmith.dev/v1alpha1
  kind: MachinePolicy
  metadata: {creationTimestamp: '2026-12-31T09:45:23Z', generation: 1, name: all, namespace: test-vckbd, uid: 260ebe10-67b6-4874-9f88-0e9db70a8a7b}
  spec:
    rollout: {existingDrift: Keep, maxSurge: 1, maxUnavailable: 0, readyTimeout: 2h, timeZone: UTC}
    selector: {}
  status:
    available: 4
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:36Z', status: 'True', type: Accepted}
    - {lastTransitionTime: '2026-12-31T09:46:05Z', message: '2 Machines left to replace; not available yet: rolling-4gl65',
      reason: Rolling, severity: Info, status: 'False', type: UpToDate}
    machineSets: 2
    observedGeneration: 1
    outdated: 2
    replicas: 4
    rollouts:
    - canonical: 8d52bd42b6850c66
      name: rolling
      tried: [bc7b0510d941394e]
      uid: 8e5c311a-3494-448f-ac85-816a67ef734c
      written: 888c7661560849c5
    - {canonical: 8d52bd42b6850c66, name: steady, uid: 199eafa7-0293-43be-a2f5-a957aa6bdc76, written: 888c7661560849c5}
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineHealthCheck
  metadata: {creationTimestamp: '2026-12-31T09:45:23Z', generation: 1, name: all, namespace: test-vckbd, uid: 741a9270-cb18-4d7f-87fd-a59634ba53c5}
  spec:
    maxUnhealthy: 100%
    nodeStartupTimeout: 2h
    selector: {}
    unhealthyConditions:
    - {status: 'False', timeout: 5m, type: Ready}
    - {status: Unknown, timeout: 5m, type: Ready}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:35Z', status: 'True', type: RemediationAllowed}
    currentHealthy: 4
    expectedMachines: 6
    remediationsAllowed: 4
