format: 1
namespace: test-jb74t
time: '2026-12-31T09:46:24Z'
objects:
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-4p5gg
    uid: 69238dc5-d853-46d7-890a-cbfdec3aaee3
    creationTimestamp: '2026-12-31T09:45:32Z'
    annotations: {machine.openshift.io/machine: test-jb74t/rolling-4p5gg}
  spec: {providerID: 'gce://test-project/us-central1-a/rolling-4p5gg'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:38Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: &id001 {machineID: '', systemUUID: '', bootID: '', kernelVersion: '', osImage: '', containerRuntimeVersion: '',
      kubeletVersion: '', kubeProxyVersion: '', operatingSystem: '', architecture: ''}
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-dzp2j
    uid: 6efcfe7d-b495-469b-a891-441585ed8893
    creationTimestamp: '2026-12-31T09:45:32Z'
    annotations: {machine.openshift.io/machine: test-jb74t/rolling-dzp2j}
  spec: {providerID: 'gce://test-project/us-central1-a/rolling-dzp2j'}
  status: &id002
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:39Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: *id001
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-t5q8m
    uid: de794e91-1dfe-4593-8c9d-3aac45de2778
    creationTimestamp: '2026-12-31T09:45:33Z'
    annotations: {machine.openshift.io/machine: test-jb74t/rolling-t5q8m}
  spec: {providerID: 'gce://test-project/us-central1-a/rolling-t5q8m'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:44Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: *id001
- apiVersion: v1
  kind: Node
  metadata:
    name: steady-z9rf2
    uid: 6728d860-1798-4c08-875e-a08256489309
    creationTimestamp: '2026-12-31T09:45:32Z'
    annotations: {machine.openshift.io/machine: test-jb74t/steady-z9rf2}
  spec: {providerID: 'gce://test-project/us-central1-a/steady-z9rf2'}
  status: *id002
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: RUNNING}
    creationTimestamp: '2026-12-31T09:45:30Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: &id003 {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling,
      machine.openshift.io/instance-type: n2-standard-4, machine.openshift.io/region: us-central1, machine.openshift.io/zone: us-central1-a}
    name: rolling-4p5gg
    namespace: test-jb74t
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 00f07f28-41c2-490a-8cfb-38814fcedab8}
    uid: 21970d1a-8dac-434a-ad01-40fa7bec4b53
  spec:
    providerID: gce://test-project/us-central1-a/rolling-4p5gg
    providerSpec: &id004
      value:
        apiVersion: machine.openshift.io/v1beta1
        credentialsSecret: {name: gcp-cloud-credentials}
        disks:
        - {autoDelete: true, boot: true, image: projects/rhcos-cloud/global/images/rhcos-9, sizeGb: 128, type: pd-ssd}
        - {autoDelete: true, sizeGb: 64}
        kind: GCPMachineProviderSpec
        machineType: n2-standard-4
        networkInterfaces:
        - {network: testcluster-x7k2p-network, publicIP: true, subnetwork: testcluster-x7k2p-worker-subnet}
        projectID: test-project
        region: us-central1
        serviceAccounts:
        - email: worker@test-project.iam.gserviceaccount.com
          scopes: [cloud-platform]
        tags: [testcluster-x7k2p-worker]
        userDataSecret: {name: worker-user-data}
        zone: us-central1-a
  status:
    addresses:
    - {address: 127.64.0.3, type: InternalIP}
    - {address: 127.96.0.3, type: ExternalIP}
    - {address: rolling-4p5gg.us-central1-a.c.test-project.internal, type: InternalDNS}
    - {address: rolling-4p5gg.c.test-project.internal, type: InternalDNS}
    - {address: rolling-4p5gg, type: InternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:37Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:39Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:39Z'
    nodeRef: {kind: Node, name: rolling-4p5gg, uid: 69238dc5-d853-46d7-890a-cbfdec3aaee3}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:37Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      instanceId: rolling-4p5gg
      instanceState: RUNNING
      nodesmith: &id007
        existence: Seen
        location: {cluster: testcluster-x7k2p, credentialsSecret: gcp-cloud-credentials, project: test-project, zone: us-central1-a}
        plan: {machineType: n2-standard-4}
        provider: gcp
        seenAt: '2026-12-31T09:45:37Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: RUNNING, nodesmith.dev/replaces: rolling-4p5gg, nodesmith.dev/template: 9d9040d8b4356682}
    creationTimestamp: '2026-12-31T09:45:36Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: &id005 {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling,
      machine.openshift.io/instance-type: n2-standard-8, machine.openshift.io/region: us-central1, machine.openshift.io/zone: us-central1-a}
    name: rolling-6sv5m
    namespace: test-jb74t
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 00f07f28-41c2-490a-8cfb-38814fcedab8}
    uid: 83a49da6-9b4e-406e-a847-648e8f429d87
  spec:
    providerID: gce://test-project/us-central1-a/rolling-6sv5m
    providerSpec: &id006
      value:
        apiVersion: machine.openshift.io/v1beta1
        credentialsSecret: {name: gcp-cloud-credentials}
        disks:
        - {autoDelete: true, boot: true, image: projects/rhcos-cloud/global/images/rhcos-9, sizeGb: 128, type: pd-ssd}
        - {autoDelete: true, sizeGb: 64}
        kind: GCPMachineProviderSpec
        machineType: n2-standard-8
        networkInterfaces:
        - {network: testcluster-x7k2p-network, publicIP: true, subnetwork: testcluster-x7k2p-worker-subnet}
        projectID: test-project
        region: us-central1
        serviceAccounts:
        - email: worker@test-project.iam.gserviceaccount.com
          scopes: [cloud-platform]
        tags: [testcluster-x7k2p-worker]
        userDataSecret: {name: worker-user-data}
        zone: us-central1-a
  status:
    addresses:
    - {address: 127.64.0.6, type: InternalIP}
    - {address: 127.96.0.6, type: ExternalIP}
    - {address: rolling-6sv5m.us-central1-a.c.test-project.internal, type: InternalDNS}
    - {address: rolling-6sv5m.c.test-project.internal, type: InternalDNS}
    - {address: rolling-6sv5m, type: InternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:46:09Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:46:12Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:46:12Z', message: 'the instance is RUNNING, and no Node has joined; if none does,
        check its console and user data', reason: AwaitingNode, severity: Info, status: 'False', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:46:09Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:46:12Z'
    phase: Provisioned
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:46:12Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      instanceId: rolling-6sv5m
      instanceState: RUNNING
      nodesmith:
        existence: Seen
        location: {cluster: testcluster-x7k2p, credentialsSecret: gcp-cloud-credentials, project: test-project, zone: us-central1-a}
        plan: {machineType: n2-standard-8}
        provider: gcp
        seenAt: '2026-12-31T09:46:12Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: RUNNING}
    creationTimestamp: '2026-12-31T09:45:30Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: *id003
    name: rolling-dzp2j
    namespace: test-jb74t
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 00f07f28-41c2-490a-8cfb-38814fcedab8}
    uid: f325c84b-55e3-41c1-af0c-16e2f6900cf3
  spec:
    providerID: gce://test-project/us-central1-a/rolling-dzp2j
    providerSpec: *id004
  status:
    addresses:
    - {address: 127.64.0.4, type: InternalIP}
    - {address: 127.96.0.4, type: ExternalIP}
    - {address: rolling-dzp2j.us-central1-a.c.test-project.internal, type: InternalDNS}
    - {address: rolling-dzp2j.c.test-project.internal, type: InternalDNS}
    - {address: rolling-dzp2j, type: InternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:38Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:39Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:39Z'
    nodeRef: {kind: Node, name: rolling-dzp2j, uid: 6efcfe7d-b495-469b-a891-441585ed8893}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:38Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      instanceId: rolling-dzp2j
      instanceState: RUNNING
      nodesmith:
        existence: Seen
        location: {cluster: testcluster-x7k2p, credentialsSecret: gcp-cloud-credentials, project: test-project, zone: us-central1-a}
        plan: {machineType: n2-standard-4}
        provider: gcp
        seenAt: '2026-12-31T09:45:38Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: RUNNING, nodesmith.dev/replaces: rolling-4nscb, nodesmith.dev/template: 9d9040d8b4356682}
    creationTimestamp: '2026-12-31T09:45:32Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: *id005
    name: rolling-t5q8m
    namespace: test-jb74t
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 00f07f28-41c2-490a-8cfb-38814fcedab8}
    uid: 5d259f05-a20d-46b1-99a5-9a0950956cd5
  spec:
    providerID: gce://test-project/us-central1-a/rolling-t5q8m
    providerSpec: *id006
  status:
    addresses:
    - {address: 127.64.0.5, type: InternalIP}
    - {address: 127.96.0.5, type: ExternalIP}
    - {address: rolling-t5q8m.us-central1-a.c.test-project.internal, type: InternalDNS}
    - {address: rolling-t5q8m.c.test-project.internal, type: InternalDNS}
    - {address: rolling-t5q8m, type: InternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:41Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:44Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:44Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:41Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:44Z'
    nodeRef: {kind: Node, name: rolling-t5q8m, uid: de794e91-1dfe-4593-8c9d-3aac45de2778}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:44Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      instanceId: rolling-t5q8m
      instanceState: RUNNING
      nodesmith:
        existence: Seen
        location: {cluster: testcluster-x7k2p, credentialsSecret: gcp-cloud-credentials, project: test-project, zone: us-central1-a}
        plan: {machineType: n2-standard-8}
        provider: gcp
        seenAt: '2026-12-31T09:45:44Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: RUNNING}
    creationTimestamp: '2026-12-31T09:45:30Z'
    finalizers: [machine.machine.openshift.io]
    generateName: steady-
    generation: 2
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: steady,
      machine.openshift.io/instance-type: n2-standard-4, machine.openshift.io/region: us-central1, machine.openshift.io/zone: us-central1-a}
    name: steady-z9rf2
    namespace: test-jb74t
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: steady,
      uid: 171977ee-0663-44b0-93a0-d3b30c61b5e1}
    uid: ccef847f-7435-4bd3-aa5e-45c8c2872362
  spec:
    providerID: gce://test-project/us-central1-a/steady-z9rf2
    providerSpec: *id004
  status:
    addresses:
    - {address: 127.64.0.2, type: InternalIP}
    - {address: 127.96.0.2, type: ExternalIP}
    - {address: steady-z9rf2.us-central1-a.c.test-project.internal, type: InternalDNS}
    - {address: steady-z9rf2.c.test-project.internal, type: InternalDNS}
    - {address: steady-z9rf2, type: InternalDNS}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:37Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:39Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:39Z'
    nodeRef: {kind: Node, name: steady-z9rf2, uid: 6728d860-1798-4c08-875e-a08256489309}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:37Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreated}
      instanceId: steady-z9rf2
      instanceState: RUNNING
      nodesmith: *id007
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T09:45:37Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unanswered
    namespace: test-jb74t
    uid: 2b260c54-fad7-48d1-814a-eb5d25bb7af2
  spec: &id008
    providerSpec: *id004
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
    providerStatus:
      nodesmith: &id009
        existence: InDoubt
        location: {cluster: testcluster-x7k2p, credentialsSecret: gcp-cloud-credentials, project: test-project, zone: us-central1-a}
        plan: {machineType: n2-standard-4}
        provider: gcp
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T09:45:37Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unsent
    namespace: test-jb74t
    uid: 45939f20-096c-4382-a72e-02b38fb7bf70
  spec: *id008
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:46:14Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:46:14Z', message: Instance has not been created, reason: InstanceNotCreated, severity: Warning,
      status: 'False', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:46:14Z', message: 'instances.insert: rateLimitExceeded: Rate Limit Exceeded (retrying;
        the cloud is limiting our calls, and we have slowed down)', reason: Throttled, severity: Warning, status: 'False',
      type: Settled}
    - {lastTransitionTime: '2026-12-31T09:46:14Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:46:14Z'
    phase: Provisioning
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:46:14Z', message: 'instances.insert: rateLimitExceeded: Rate Limit Exceeded',
        reason: MachineCreationFailed, status: 'False', type: MachineCreated}
      nodesmith: *id009
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineSet
  metadata:
    annotations: {capacity.cluster-autoscaler.kubernetes.io/cpu: '8', capacity.cluster-autoscaler.kubernetes.io/gpu-count: '0',
      capacity.cluster-autoscaler.kubernetes.io/gpu-type: '', capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=amd64,
      capacity.cluster-autoscaler.kubernetes.io/memory: '34359738368', machine.openshift.io/GPU: '0', machine.openshift.io/memoryMb: '32768',
      machine.openshift.io/vCPU: '8', nodesmith.dev/capacity-applied: '{"GPU":"0","cpu":"8","gpu-count":"0","labels":"kubernetes.io/arch=amd64","memory":"34359738368","memoryMb":"32768","vCPU":"8"}'}
    creationTimestamp: '2026-12-31T09:45:30Z'
    generation: 2
    name: rolling
    namespace: test-jb74t
    uid: 00f07f28-41c2-490a-8cfb-38814fcedab8
  spec:
    replicas: 3
    selector:
      matchLabels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling}
    template:
      metadata:
        labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling}
      spec:
        providerSpec: *id006
  status:
    availableReplicas: 3
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:33Z', status: 'True', type: MachinesUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:33Z', status: 'True', type: RemovalsUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:33Z', status: 'True', type: Scalable}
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
    creationTimestamp: '2026-12-31T09:45:30Z'
    generation: 1
    name: steady
    namespace: test-jb74t
    uid: 171977ee-0663-44b0-93a0-d3b30c61b5e1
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
    - {lastTransitionTime: '2026-12-31T09:45:32Z', status: 'True', type: MachinesUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:32Z', status: 'True', type: RemovalsUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:32Z', status: 'True', type: Scalable}
    fullyLabeledReplicas: 1
    labelSelector: machine.openshift.io/cluster-api-cluster=testcluster-x7k2p,machine.openshift.io/cluster-api-machineset=steady
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
- apiVersion: nodesmith.dev/v1alpha1
  kind: MachinePolicy
  metadata: {creationTimestamp: '2026-12-31T09:45:32Z', generation: 1, name: all, namespace: test-jb74t, uid: 20e45413-f50f-4252-8990-1886e37e89c0}
  spec:
    rollout: {existingDrift: Keep, maxSurge: 1, maxUnavailable: 0, readyTimeout: 2h, timeZone: UTC}
    selector: {}
  status:
    available: 4
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:39Z', status: 'True', type: Accepted}
    - {lastTransitionTime: '2026-12-31T09:46:09Z', message: '2 Machines left to replace; not available yet: rolling-6sv5m',
      reason: Rolling, severity: Info, status: 'False', type: UpToDate}
    machineSets: 2
    observedGeneration: 1
    outdated: 2
    replicas: 4
    rollouts:
    - canonical: 501096ff896a45eb
      name: rolling
      tried: [9d9040d8b4356682]
      uid: 00f07f28-41c2-490a-8cfb-38814fcedab8
      written: 6901489e48b219c0
    - {canonical: 501096ff896a45eb, name: steady, uid: 171977ee-0663-44b0-93a0-d3b30c61b5e1, written: 6901489e48b219c0}
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineHealthCheck
  metadata: {creationTimestamp: '2026-12-31T09:45:32Z', generation: 1, name: all, namespace: test-jb74t, uid: f3b272d2-c233-4069-890f-bc0df451e7d4}
  spec:
    maxUnhealthy: 100%
    nodeStartupTimeout: 2h
    selector: {}
    unhealthyConditions:
    - {status: 'False', timeout: 5m, type: Ready}
    - {status: Unknown, timeout: 5m, type: Ready}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:39Z', status: 'True', type: RemediationAllowed}
    currentHealthy: 4
    expectedMachines: 6
    remediationsAllowed: 4
