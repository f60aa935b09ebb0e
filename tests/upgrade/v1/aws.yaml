format: 1
namespace: test-2snwf
time: '2026-12-31T09:45:56Z'
objects:
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-5kg2g
    uid: d0529551-9532-4e0c-ae41-3d1398974438
    creationTimestamp: '2026-12-31T09:45:14Z'
    annotations: {machine.openshift.io/machine: test-2snwf/rolling-5kg2g}
  spec: {providerID: 'aws:///us-east-1a/i-00000000000000007'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:26Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: &id001 {machineID: '', systemUUID: '', bootID: '', kernelVersion: '', osImage: '', containerRuntimeVersion: '',
      kubeletVersion: '', kubeProxyVersion: '', operatingSystem: '', architecture: ''}
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-7grd7
    uid: 41644f3e-f5d5-482d-be3f-19473456e55f
    creationTimestamp: '2026-12-31T09:45:15Z'
    annotations: {machine.openshift.io/machine: test-2snwf/rolling-7grd7}
  spec: {providerID: 'aws:///us-east-1a/i-0000000000000000a'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:34Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: *id001
- apiVersion: v1
  kind: Node
  metadata:
    name: rolling-q7lxs
    uid: 6009bc19-f02a-4f7d-8eae-a8b8ca24a137
    creationTimestamp: '2026-12-31T09:45:14Z'
    annotations: {machine.openshift.io/machine: test-2snwf/rolling-q7lxs}
  spec: {providerID: 'aws:///us-east-1a/i-00000000000000008'}
  status: &id002
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T09:45:27Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: *id001
- apiVersion: v1
  kind: Node
  metadata:
    name: steady-h4fxh
    uid: 49e3e74f-6946-4f82-aac3-74e43d977dc7
    creationTimestamp: '2026-12-31T09:45:14Z'
    annotations: {machine.openshift.io/machine: test-2snwf/steady-h4fxh}
  spec: {providerID: 'aws:///us-east-1a/i-00000000000000005'}
  status: *id002
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: running}
    creationTimestamp: '2026-12-31T09:45:10Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: &id006 {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling,
      machine.openshift.io/instance-type: m6i.xlarge, machine.openshift.io/region: us-east-1, machine.openshift.io/zone: us-east-1a}
    name: rolling-5kg2g
    namespace: test-2snwf
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 05d14654-c2fd-4a93-8c5e-e05cf521923c}
    uid: f6297615-cb89-4224-bd7c-1ff3f4bac372
  spec:
    providerID: aws:///us-east-1a/i-00000000000000007
    providerSpec: &id007
      value:
        ami: {id: ami-0000000000000000a}
        apiVersion: machine.openshift.io/v1beta1
        blockDevices:
        - ebs: {encrypted: true, iops: 0, volumeSize: 120, volumeType: gp3}
        credentialsSecret: {name: aws-cloud-credentials}
        iamInstanceProfile: {id: worker-profile}
        instanceType: m6i.xlarge
        kind: AWSMachineProviderConfig
        placement:
          availabilityZone: us-east-1a
          host:
            affinity: DedicatedHost
            dedicatedHost: {allocationStrategy: Dynamic}
          region: us-east-1
          tenancy: host
        securityGroups:
        - filters:
          - name: tag:Name
            values: [node]
        subnet:
          filters:
          - name: tag:Name
            values: [private]
        userDataSecret: {name: worker-user-data}
  status:
    addresses:
    - {address: 127.1.0.7, type: InternalIP}
    - {address: ip-127-1-0-7.ec2.internal, type: InternalDNS}
    - {address: ip-127-1-0-7.ec2.internal, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:20Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:27Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:20Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:27Z'
    nodeRef: {kind: Node, name: rolling-5kg2g, uid: d0529551-9532-4e0c-ae41-3d1398974438}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:25Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreation}
      dedicatedHost: {id: h-00000000000000003}
      instanceId: i-00000000000000007
      instanceState: running
      nodesmith: &id008
        existence: Seen
        location: {cluster: testcluster-x7k2p, credentialsSecret: aws-cloud-credentials, region: us-east-1}
        plan: &id009
          dynamicHost: true
          groupIds: [sg-0000000000000000a]
          imageId: ami-0000000000000000a
          instanceType: m6i.xlarge
          rootDevice: /dev/xvda
          subnetId: subnet-0000000000000000a
          zone: us-east-1a
        provider: aws
        seenAt: '2026-12-31T09:45:25Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: running, nodesmith.dev/replaces: rolling-5kfnp, nodesmith.dev/template: 7707caba22870e9f}
    creationTimestamp: '2026-12-31T09:45:14Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: &id003 {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: rolling,
      machine.openshift.io/instance-type: m6i.2xlarge, machine.openshift.io/region: us-east-1, machine.openshift.io/zone: us-east-1a}
    name: rolling-7grd7
    namespace: test-2snwf
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 05d14654-c2fd-4a93-8c5e-e05cf521923c}
    uid: 1ce6f82a-0a17-41a5-9a8e-7a81bda1f1bb
  spec:
    providerID: aws:///us-east-1a/i-0000000000000000a
    providerSpec: &id004
      value:
        ami: {id: ami-0000000000000000a}
        apiVersion: machine.openshift.io/v1beta1
        blockDevices:
        - ebs: {encrypted: true, iops: 0, volumeSize: 120, volumeType: gp3}
        credentialsSecret: {name: aws-cloud-credentials}
        iamInstanceProfile: {id: worker-profile}
        instanceType: m6i.2xlarge
        kind: AWSMachineProviderConfig
        placement:
          availabilityZone: us-east-1a
          host:
            affinity: DedicatedHost
            dedicatedHost: {allocationStrategy: Dynamic}
          region: us-east-1
          tenancy: host
        securityGroups:
        - filters:
          - name: tag:Name
            values: [node]
        subnet:
          filters:
          - name: tag:Name
            values: [private]
        userDataSecret: {name: worker-user-data}
  status:
    addresses:
    - {address: 127.1.0.10, type: InternalIP}
    - {address: ip-127-1-0-10.ec2.internal, type: InternalDNS}
    - {address: ip-127-1-0-10.ec2.internal, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:29Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:34Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:29Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:34Z'
    nodeRef: {kind: Node, name: rolling-7grd7, uid: 41644f3e-f5d5-482d-be3f-19473456e55f}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:34Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreation}
      dedicatedHost: {id: h-00000000000000009}
      instanceId: i-0000000000000000a
      instanceState: running
      nodesmith:
        existence: Seen
        location: {cluster: testcluster-x7k2p, credentialsSecret: aws-cloud-credentials, region: us-east-1}
        plan: &id005
          dynamicHost: true
          groupIds: [sg-0000000000000000a]
          imageId: ami-0000000000000000a
          instanceType: m6i.2xlarge
          rootDevice: /dev/xvda
          subnetId: subnet-0000000000000000a
          zone: us-east-1a
        provider: aws
        seenAt: '2026-12-31T09:45:34Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: running, nodesmith.dev/replaces: rolling-5kg2g, nodesmith.dev/template: 7707caba22870e9f}
    creationTimestamp: '2026-12-31T09:45:16Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: *id003
    name: rolling-bnszf
    namespace: test-2snwf
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 05d14654-c2fd-4a93-8c5e-e05cf521923c}
    uid: 08e4ddbc-5d96-4d13-88d3-5e53cec7bc11
  spec:
    providerID: aws:///us-east-1a/i-0000000000000000c
    providerSpec: *id004
  status:
    addresses:
    - {address: 127.1.0.12, type: InternalIP}
    - {address: ip-127-1-0-12.ec2.internal, type: InternalDNS}
    - {address: ip-127-1-0-12.ec2.internal, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:39Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:43Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:43Z', message: 'the instance is running, and no Node has joined; if none does,
        check its console and user data', reason: AwaitingNode, severity: Info, status: 'False', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:39Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:43Z'
    phase: Provisioned
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:43Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreation}
      dedicatedHost: {id: h-0000000000000000b}
      instanceId: i-0000000000000000c
      instanceState: running
      nodesmith:
        existence: Seen
        location: {cluster: testcluster-x7k2p, credentialsSecret: aws-cloud-credentials, region: us-east-1}
        plan: *id005
        provider: aws
        seenAt: '2026-12-31T09:45:43Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: running}
    creationTimestamp: '2026-12-31T09:45:10Z'
    finalizers: [machine.machine.openshift.io]
    generateName: rolling-
    generation: 2
    labels: *id006
    name: rolling-q7lxs
    namespace: test-2snwf
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: rolling,
      uid: 05d14654-c2fd-4a93-8c5e-e05cf521923c}
    uid: 9bb54705-ffc4-4af9-9e92-aab8d0a975bc
  spec:
    providerID: aws:///us-east-1a/i-00000000000000008
    providerSpec: *id007
  status:
    addresses:
    - {address: 127.1.0.8, type: InternalIP}
    - {address: ip-127-1-0-8.ec2.internal, type: InternalDNS}
    - {address: ip-127-1-0-8.ec2.internal, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:20Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:27Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:20Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:27Z'
    nodeRef: {kind: Node, name: rolling-q7lxs, uid: 6009bc19-f02a-4f7d-8eae-a8b8ca24a137}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:25Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreation}
      dedicatedHost: {id: h-00000000000000004}
      instanceId: i-00000000000000008
      instanceState: running
      nodesmith: *id008
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: running}
    creationTimestamp: '2026-12-31T09:45:10Z'
    finalizers: [machine.machine.openshift.io]
    generateName: steady-
    generation: 2
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: steady,
      machine.openshift.io/instance-type: m6i.xlarge, machine.openshift.io/region: us-east-1, machine.openshift.io/zone: us-east-1a}
    name: steady-h4fxh
    namespace: test-2snwf
    ownerReferences:
    - {apiVersion: machine.openshift.io/v1beta1, blockOwnerDeletion: true, controller: true, kind: MachineSet, name: steady,
      uid: c3573187-f061-459e-a04c-4b3f5f34e533}
    uid: e6af3e1d-d7dc-4ff3-869f-0cbcb83b33cc
  spec:
    providerID: aws:///us-east-1a/i-00000000000000005
    providerSpec: *id007
  status:
    addresses:
    - {address: 127.1.0.5, type: InternalIP}
    - {address: ip-127-1-0-5.ec2.internal, type: InternalDNS}
    - {address: ip-127-1-0-5.ec2.internal, type: Hostname}
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:20Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:25Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:27Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:20Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:27Z'
    nodeRef: {kind: Node, name: steady-h4fxh, uid: 49e3e74f-6946-4f82-aac3-74e43d977dc7}
    phase: Running
    providerStatus:
      conditions:
      - {lastTransitionTime: '2026-12-31T09:45:25Z', message: Machine successfully created, reason: MachineCreationSucceeded,
        status: 'True', type: MachineCreation}
      dedicatedHost: {id: h-00000000000000001}
      instanceId: i-00000000000000005
      instanceState: running
      nodesmith: *id008
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T09:45:17Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unanswered
    namespace: test-2snwf
    uid: 750dac4b-16da-4596-969c-1592f30147fb
  spec: &id010
    providerSpec: *id007
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:44Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:44Z', message: Instance has not been created, reason: InstanceNotCreated, severity: Warning,
      status: 'False', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:45Z', message: waiting for the dedicated host h-0000000000000000d, reason: AllocatingHost,
      severity: Info, status: 'False', type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:44Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:45Z'
    phase: Provisioning
    providerStatus:
      dedicatedHost: {id: h-0000000000000000d}
      nodesmith: &id011
        existence: InDoubt
        location: {cluster: testcluster-x7k2p, credentialsSecret: aws-cloud-credentials, region: us-east-1}
        plan: *id009
        provider: aws
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T09:45:17Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unsent
    namespace: test-2snwf
    uid: 81038ff4-6282-43e9-b85e-fe9a02c386e5
  spec: *id010
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:46Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T09:45:46Z', message: Instance has not been created, reason: InstanceNotCreated, severity: Warning,
      status: 'False', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T09:45:46Z', message: launching, reason: Launching, severity: Info, status: 'False',
      type: Settled}
    - {lastTransitionTime: '2026-12-31T09:45:46Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T09:45:46Z'
    phase: Provisioning
    providerStatus:
      nodesmith: *id011
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineSet
  metadata:
    annotations: {capacity.cluster-autoscaler.kubernetes.io/cpu: '8', capacity.cluster-autoscaler.kubernetes.io/gpu-count: '0',
      capacity.cluster-autoscaler.kubernetes.io/gpu-type: '', capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=amd64,
      capacity.cluster-autoscaler.kubernetes.io/memory: '34359738368', machine.openshift.io/GPU: '0', machine.openshift.io/memoryMb: '32768',
      machine.openshift.io/vCPU: '8', nodesmith.dev/capacity-applied: '{"GPU":"0","cpu":"8","gpu-count":"0","labels":"kubernetes.io/arch=amd64","memory":"34359738368","memoryMb":"32768","vCPU":"8"}'}
    creationTimestamp: '2026-12-31T09:45:09Z'
    generation: 2
    name: rolling
    namespace: test-2snwf
    uid: 05d14654-c2fd-4a93-8c5e-e05cf521923c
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
    - {lastTransitionTime: '2026-12-31T09:45:13Z', status: 'True', type: MachinesUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:13Z', status: 'True', type: RemovalsUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:13Z', status: 'True', type: Scalable}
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
    creationTimestamp: '2026-12-31T09:45:09Z'
    generation: 1
    name: steady
    namespace: test-2snwf
    uid: c3573187-f061-459e-a04c-4b3f5f34e533
  spec:
    replicas: 1
    selector:
      matchLabels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: steady}
    template:
      metadata:
        labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p, machine.openshift.io/cluster-api-machineset: steady}
      spec: *id010
  status:
    availableReplicas: 1
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:13Z', status: 'True', type: MachinesUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:13Z', status: 'True', type: RemovalsUnblocked}
    - {lastTransitionTime: '2026-12-31T09:45:13Z', status: 'True', type: Scalable}
    fullyLabeledReplicas: 1
    labelSelector: machine.openshift.io/cluster-api-cluster=testcluster-x7k2p,machine.openshift.io/cluster-api-machineset=steady
    observedGeneration: 1
    readyReplicas: 1
    replicas: 1
- apiVersion: nodesmith.dev/v1alpha1
  kind: MachinePolicy
  metadata: {creationTimestamp: '2026-12-31T09:45:14Z', generation: 1, name: all, namespace: test-2snwf, uid: d9da68a5-84cf-41b1-970a-4d496f71fe0f}
  spec:
    rollout: {existingDrift: Keep, maxSurge: 1, maxUnavailable: 0, readyTimeout: 2h, timeZone: UTC}
    selector: {}
  status:
    available: 4
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:27Z', status: 'True', type: Accepted}
    - {lastTransitionTime: '2026-12-31T09:45:39Z', message: '2 Machines left to replace; not available yet: rolling-bnszf',
      reason: Rolling, severity: Info, status: 'False', type: UpToDate}
    machineSets: 2
    observedGeneration: 1
    outdated: 2
    replicas: 4
    rollouts:
    - canonical: 50846d3e956f2061
      name: rolling
      tried: [7707caba22870e9f]
      uid: 05d14654-c2fd-4a93-8c5e-e05cf521923c
      written: ab862cf462ba5b25
    - {canonical: 50846d3e956f2061, name: steady, uid: c3573187-f061-459e-a04c-4b3f5f34e533, written: ab862cf462ba5b25}
- apiVersion: machine.openshift.io/v1beta1
  kind: MachineHealthCheck
  metadata: {creationTimestamp: '2026-12-31T09:45:14Z', generation: 1, name: all, namespace: test-2snwf, uid: 5a814a6a-e7e9-4917-bb60-5dd6be94f366}
  spec:
    maxUnhealthy: 100%
    nodeStartupTimeout: 2h
    selector: {}
    unhealthyConditions:
    - {status: 'False', timeout: 5m, type: Ready}
    - {status: Unknown, timeout: 5m, type: Ready}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T09:45:27Z', status: 'True', type: RemediationAllowed}
    currentHealthy: 4
    expectedMachines: 6
    remediationsAllowed: 4
