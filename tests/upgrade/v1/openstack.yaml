format: 1
namespace: test-k4qtm
time: '2026-12-31T10:01:41Z'
objects:
- apiVersion: v1
  kind: Node
  metadata:
    name: running
    uid: 46d84d6e-5475-4c11-995d-e1d8e28b1ee5
    creationTimestamp: '2026-12-31T10:01:09Z'
    annotations: {machine.openshift.io/machine: test-k4qtm/running}
  spec: {providerID: 'openstack:///04af7b54-1dec-4117-a8a8-b4770aca3955'}
  status:
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: null, lastTransitionTime: '2026-12-31T10:01:39Z'}
    daemonEndpoints:
      kubeletEndpoint: {Port: 0}
    nodeInfo: {machineID: '', systemUUID: '', bootID: '', kernelVersion: '', osImage: '', containerRuntimeVersion: '', kubeletVersion: '',
      kubeProxyVersion: '', operatingSystem: '', architecture: ''}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    annotations: {machine.openshift.io/instance-state: ACTIVE, openstack-resourceId: 04af7b54-1dec-4117-a8a8-b4770aca3955}
    creationTimestamp: '2026-12-31T10:00:59Z'
    finalizers: [machine.machine.openshift.io]
    generation: 2
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: running
    namespace: test-k4qtm
    uid: 4c6764db-f526-4de1-b158-4af3377ffeca
  spec:
    providerID: openstack:///04af7b54-1dec-4117-a8a8-b4770aca3955
    providerSpec: &id001
      value:
        apiVersion: machine.openshift.io/v1alpha1
        cloudName: openstack
        cloudsSecret: {name: clouds}
        flavor: m1.small
        kind: OpenstackProviderSpec
        networks:
        - filter: {name: machines}
        rootVolume: {diskSize: 1, sourceUUID: rhcos}
        securityGroups:
        - {name: worker}
        serverGroupName: workers
        serverMetadata: {team: a}
        trunk: true
        userDataSecret: {name: worker-user-data}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T10:01:36Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T10:01:39Z', status: 'True', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T10:01:40Z', status: 'True', type: Settled}
    - {lastTransitionTime: '2026-12-31T10:01:36Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T10:01:40Z'
    nodeRef: {kind: Node, name: running, uid: 46d84d6e-5475-4c11-995d-e1d8e28b1ee5}
    phase: Running
    providerStatus:
      nodesmith:
        existence: Seen
        location: {cloudName: openstack, cloudsSecret: test-k4qtm/clouds, cluster: testcluster-x7k2p, ports: '["running-0"]',
          volumes: '["running-root"]'}
        plan:
          groupName: workers
          ports:
          - fields:
              description: Created by cluster-api-provider-openstack cluster test-k4qtm-testcluster-x7k2p
              name: running-0
              network_id: id-machines
              security_groups: [id-worker]
            tags: [cluster-api-provider-openstack, test-k4qtm-testcluster-x7k2p]
            trunk: true
          server:
            block_device_mapping_v2:
            - {boot_index: 0, delete_on_termination: true, destination_type: volume, source_type: volume}
            flavorRef: id-m1.small
            metadata: {team: a}
            name: running
            tags: [cluster-api-provider-openstack, test-k4qtm-testcluster-x7k2p]
          volumes:
          - {description: Root volume for running, imageRef: id-rhcos, name: running-root, size: 1}
        provider: openstack
        seenAt: '2026-12-31T10:01:39Z'
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    creationTimestamp: '2026-12-31T10:01:08Z'
    finalizers: [machine.machine.openshift.io]
    generation: 1
    labels: {machine.openshift.io/cluster-api-cluster: testcluster-x7k2p}
    name: unsent
    namespace: test-k4qtm
    uid: 259acd97-ea46-4cbb-9b54-c4f393ac7b90
  spec:
    providerSpec: *id001
  status:
    conditions:
    - {lastTransitionTime: '2026-12-31T10:01:37Z', status: 'True', type: Drainable}
    - {lastTransitionTime: '2026-12-31T10:01:37Z', message: Instance has not been created, reason: InstanceNotCreated, severity: Warning,
      status: 'False', type: InstanceExists}
    - {lastTransitionTime: '2026-12-31T10:01:39Z', message: 'Nova: POST os-server-groups: HTTP 500 (retrying)', reason: Transient,
      severity: Warning, status: 'False', type: Settled}
    - {lastTransitionTime: '2026-12-31T10:01:37Z', status: 'True', type: Terminable}
    lastUpdated: '2026-12-31T10:01:39Z'
    phase: Provisioning
    providerStatus:
      nodesmith:
        existence: InDoubt
        location: {cloudName: openstack, cloudsSecret: test-k4qtm/clouds, cluster: testcluster-x7k2p, ports: '["unsent-0"]',
          volumes: '["unsent-root"]'}
        plan:
          groupName: workers
          ports:
          - fields:
              description: Created by cluster-api-provider-openstack cluster test-k4qtm-testcluster-x7k2p
              name: unsent-0
              network_id: id-machines
              security_groups: [id-worker]
            tags: [cluster-api-provider-openstack, test-k4qtm-testcluster-x7k2p]
            trunk: true
          server:
            block_device_mapping_v2:
            - {boot_index: 0, delete_on_termination: true, destination_type: volume, source_type: volume}
            flavorRef: id-m1.small
            metadata: {team: a}
            name: unsent
            tags: [cluster-api-provider-openstack, test-k4qtm-testcluster-x7k2p]
          volumes:
          - {description: Root volume for unsent, imageRef: id-rhcos, name: unsent-root, size: 1}
        provider: openstack
