{{- /* Written by `make chart`. Do not edit. */}}
{{- $on := include "nodesmith.features" . | fromYaml }}
{{- if and $on.crds $on.kubernetes }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.machine.openshift.io
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
spec:
  group: machine.openshift.io
  names:
    kind: Machine
    listKind: MachineList
    plural: machines
    singular: machine
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Phase
      jsonPath: .status.phase
      type: string
    - name: Type
      jsonPath: .metadata.labels['machine\.openshift\.io/instance-type']
      type: string
    - name: Region
      jsonPath: .metadata.labels['machine\.openshift\.io/region']
      type: string
    - name: Zone
      jsonPath: .metadata.labels['machine\.openshift\.io/zone']
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Node
      jsonPath: .status.nodeRef.name
      type: string
      priority: 1
    - name: ProviderID
      jsonPath: .spec.providerID
      type: string
      priority: 1
    - name: State
      jsonPath: .metadata.annotations['machine\.openshift\.io/instance-state']
      type: string
      priority: 1
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        description: A Machine stands for one cloud instance and the Node that runs on it.
        properties:
          apiVersion:
            type: string
            description: The group and version of this schema.
          kind:
            type: string
            description: The kind of this object.
          metadata:
            type: object
          spec:
            type: object
            description: The instance to launch, and the labels, annotations and taints for its Node.
            properties:
              providerSpec:
                type: object
                description: The cloud's settings for the instance.
                properties:
                  value:
                    type: object
                    description: Settings such as the instance type and image. The field `kind` says which cloud they are
                      for.
                    x-kubernetes-preserve-unknown-fields: true
              providerID:
                type: string
                description: The instance's provider ID, which its Node also has. nodesmith sets it.
              metadata:
                type: object
                description: Labels and annotations for the Node.
                properties:
                  labels:
                    type: object
                    description: Labels to set.
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    description: Annotations to set.
                    additionalProperties:
                      type: string
                  name:
                    type: string
                    description: Stored, but not used.
                  generateName:
                    type: string
                    description: Stored, but not used.
                  namespace:
                    type: string
                    description: Stored, but not used.
                  ownerReferences:
                    type: array
                    description: Stored, but not used.
                    items:
                      type: object
                      description: An object that owns this object.
                      properties:
                        apiVersion:
                          type: string
                          description: The owner's group and version.
                        kind:
                          type: string
                          description: The owner's kind.
                        name:
                          type: string
                          description: The owner's name.
                        uid:
                          type: string
                          description: The owner's UID.
                        controller:
                          type: boolean
                          description: Whether this owner manages the object.
                        blockOwnerDeletion:
                          type: boolean
                          description: If true, a foreground deletion of the owner waits until this object is gone.
                      required:
                      - apiVersion
                      - kind
                      - name
                      - uid
                      x-kubernetes-map-type: atomic
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - uid
              taints:
                type: array
                description: Taints for the Node.
                items:
                  type: object
                  description: One taint.
                  properties:
                    key:
                      type: string
                      description: The taint's key.
                    value:
                      type: string
                      description: The taint's value.
                    effect:
                      type: string
                      description: NoSchedule, PreferNoSchedule or NoExecute.
                    timeAdded:
                      type: string
                      description: When the taint was added.
                      format: date-time
                  required:
                  - effect
                  - key
                x-kubernetes-list-type: atomic
              lifecycleHooks:
                type: object
                description: Hooks that block steps of the Machine's deletion.
                properties:
                  preDrain:
                    type: array
                    description: nodesmith does not drain the Node until this list is empty.
                    items:
                      type: object
                      description: A hook that blocks a step of the deletion until its owner removes it.
                      properties:
                        name:
                          type: string
                          description: The hook's name, which must be unique in its list. It may have a DNS prefix.
                          minLength: 3
                          maxLength: 256
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                        owner:
                          type: string
                          description: The controller or person that will remove the hook.
                          minLength: 3
                          maxLength: 512
                      required:
                      - name
                      - owner
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
                  preTerminate:
                    type: array
                    description: nodesmith does not delete the instance until this list is empty.
                    items:
                      type: object
                      description: A hook that blocks a step of the deletion until its owner removes it.
                      properties:
                        name:
                          type: string
                          description: The hook's name, which must be unique in its list. It may have a DNS prefix.
                          minLength: 3
                          maxLength: 256
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                        owner:
                          type: string
                          description: The controller or person that will remove the hook.
                          minLength: 3
                          maxLength: 512
                      required:
                      - name
                      - owner
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
              authoritativeAPI:
                type: string
                description: The API that should manage this object. Unset means MachineAPI.
                enum:
                - MachineAPI
                - ClusterAPI
          status:
            type: object
            description: The last observed state of the instance and its Node.
            properties:
              phase:
                type: string
                description: Provisioning, Provisioned, Running, Deleting or Failed.
              conditions:
                type: array
                description: The object's current conditions. A condition that is not True says why.
                items:
                  type: object
                  description: One aspect of the object's state.
                  properties:
                    type:
                      type: string
                      description: The name of the condition.
                    status:
                      type: string
                      description: True, False or Unknown.
                    severity:
                      type: string
                      description: Set unless the status is True. Info is an ordinary wait. Warning means that nodesmith is
                        retrying, but you may need to act. Error means that nodesmith is not retrying.
                    reason:
                      type: string
                      description: The cause, as one CamelCase word for programs to read.
                    message:
                      type: string
                      description: A description of the cause, and of how to fix it.
                    lastTransitionTime:
                      type: string
                      description: When the condition last changed.
                      format: date-time
                  required:
                  - lastTransitionTime
                  - status
                  - type
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              addresses:
                type: array
                description: The instance's addresses.
                items:
                  type: object
                  description: One address.
                  properties:
                    type:
                      type: string
                      description: InternalIP, ExternalIP, InternalDNS, ExternalDNS or Hostname.
                    address:
                      type: string
                      description: The IP address or name.
                  required:
                  - address
                  - type
                x-kubernetes-list-type: atomic
              nodeRef:
                type: object
                description: The Node that runs on the instance.
                properties:
                  kind:
                    type: string
                    description: Always Node.
                  name:
                    type: string
                    description: The Node's name.
                  uid:
                    type: string
                    description: The Node's UID.
                  apiVersion:
                    type: string
                    description: Stored, but not used.
                  fieldPath:
                    type: string
                    description: Stored, but not used.
                  namespace:
                    type: string
                    description: Stored, but not used.
                  resourceVersion:
                    type: string
                    description: Stored, but not used.
                x-kubernetes-map-type: atomic
              providerStatus:
                type: object
                description: Cloud-specific details of the instance, and nodesmith's record of its launch.
                x-kubernetes-preserve-unknown-fields: true
              errorReason:
                type: string
                description: Why the Machine is Failed, as one CamelCase word for programs to read.
              errorMessage:
                type: string
                description: A description of why the Machine is Failed.
              lastUpdated:
                type: string
                description: When the status last changed.
                format: date-time
              lastOperation:
                type: object
                description: Stored for other controllers. nodesmith does not write it.
                properties:
                  type:
                    type: string
                    description: The kind of operation.
                  state:
                    type: string
                    description: The state of the operation.
                  description:
                    type: string
                    description: A description of the operation.
                  lastUpdated:
                    type: string
                    description: When the operation was last reported.
                    format: date-time
              authoritativeAPI:
                type: string
                description: The API that manages this object. nodesmith leaves the object alone if this is ClusterAPI or
                  Migrating.
                enum:
                - MachineAPI
                - ClusterAPI
                - Migrating
                x-kubernetes-validations:
                - rule: self == oldSelf || self == 'Migrating' || oldSelf == 'Migrating'
                  message: must pass through Migrating to change
              synchronizedAPI:
                type: string
                description: The API from which a migration last copied this object.
                enum:
                - MachineAPI
                - ClusterAPI
              synchronizedGeneration:
                type: integer
                format: int64
                description: The generation that a migration last copied.
                minimum: 0
            x-kubernetes-validations:
            - rule: '!has(oldSelf.authoritativeAPI) || has(self.authoritativeAPI)'
              message: authoritativeAPI cannot be unset
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinesets.machine.openshift.io
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
spec:
  group: machine.openshift.io
  names:
    kind: MachineSet
    listKind: MachineSetList
    plural: machinesets
    singular: machineset
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Desired
      jsonPath: .spec.replicas
      type: integer
    - name: Current
      jsonPath: .status.replicas
      type: integer
    - name: Ready
      jsonPath: .status.readyReplicas
      type: integer
    - name: Available
      jsonPath: .status.availableReplicas
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.labelSelector
    schema:
      openAPIV3Schema:
        type: object
        description: A MachineSet keeps a number of Machines that are created from one template.
        properties:
          apiVersion:
            type: string
            description: The group and version of this schema.
          kind:
            type: string
            description: The kind of this object.
          metadata:
            type: object
          spec:
            type: object
            description: How many Machines the set keeps, and the template from which it creates them.
            properties:
              replicas:
                type: integer
                format: int32
                description: The number of Machines to keep.
                default: 1
              minReadySeconds:
                type: integer
                format: int32
                description: How long a Node must be Ready before its Machine counts as available.
              deletePolicy:
                type: string
                description: Which Machines a scale-down removes first, after those that are marked for deletion, failed or
                  not Ready. Unset means Random.
                enum:
                - Random
                - Newest
                - Oldest
              selector:
                type: object
                description: Selects the Machines that belong to the set. It must match the template's labels.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present, with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    description: Requirements on labels, which must all be met.
                    items:
                      type: object
                      description: A requirement on one label.
                      properties:
                        key:
                          type: string
                          description: The label's key.
                        operator:
                          type: string
                          description: In, NotIn, Exists or DoesNotExist.
                        values:
                          type: array
                          description: The values for In and NotIn.
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                    x-kubernetes-list-type: atomic
                x-kubernetes-map-type: atomic
              template:
                type: object
                description: The template for new Machines. An edit changes no existing Machine, unless a MachinePolicy rolls
                  it out.
                properties:
                  metadata:
                    type: object
                    description: Labels and annotations for each Machine.
                    properties:
                      labels:
                        type: object
                        description: Labels to set.
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        description: Annotations to set.
                        additionalProperties:
                          type: string
                      name:
                        type: string
                        description: Stored, but not used.
                      generateName:
                        type: string
                        description: Stored, but not used.
                      namespace:
                        type: string
                        description: Stored, but not used.
                      ownerReferences:
                        type: array
                        description: Stored, but not used.
                        items:
                          type: object
                          description: An object that owns this object.
                          properties:
                            apiVersion:
                              type: string
                              description: The owner's group and version.
                            kind:
                              type: string
                              description: The owner's kind.
                            name:
                              type: string
                              description: The owner's name.
                            uid:
                              type: string
                              description: The owner's UID.
                            controller:
                              type: boolean
                              description: Whether this owner manages the object.
                            blockOwnerDeletion:
                              type: boolean
                              description: If true, a foreground deletion of the owner waits until this object is gone.
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          x-kubernetes-map-type: atomic
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys:
                        - uid
                  spec:
                    type: object
                    description: The instance to launch, and the labels, annotations and taints for its Node.
                    properties:
                      providerSpec:
                        type: object
                        description: The cloud's settings for the instance.
                        properties:
                          value:
                            type: object
                            description: Settings such as the instance type and image. The field `kind` says which cloud they
                              are for.
                            x-kubernetes-preserve-unknown-fields: true
                      providerID:
                        type: string
                        description: The instance's provider ID, which its Node also has. nodesmith sets it.
                      metadata:
                        type: object
                        description: Labels and annotations for the Node.
                        properties:
                          labels:
                            type: object
                            description: Labels to set.
                            additionalProperties:
                              type: string
                          annotations:
                            type: object
                            description: Annotations to set.
                            additionalProperties:
                              type: string
                          name:
                            type: string
                            description: Stored, but not used.
                          generateName:
                            type: string
                            description: Stored, but not used.
                          namespace:
                            type: string
                            description: Stored, but not used.
                          ownerReferences:
                            type: array
                            description: Stored, but not used.
                            items:
                              type: object
                              description: An object that owns this object.
                              properties:
                                apiVersion:
                                  type: string
                                  description: The owner's group and version.
                                kind:
                                  type: string
                                  description: The owner's kind.
                                name:
                                  type: string
                                  description: The owner's name.
                                uid:
                                  type: string
                                  description: The owner's UID.
                                controller:
                                  type: boolean
                                  description: Whether this owner manages the object.
                                blockOwnerDeletion:
                                  type: boolean
                                  description: If true, a foreground deletion of the owner waits until this object is gone.
                              required:
                              - apiVersion
                              - kind
                              - name
                              - uid
                              x-kubernetes-map-type: atomic
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - uid
                      taints:
                        type: array
                        description: Taints for the Node.
                        items:
                          type: object
                          description: One taint.
                          properties:
                            key:
                              type: string
                              description: The taint's key.
                            value:
                              type: string
                              description: The taint's value.
                            effect:
                              type: string
                              description: NoSchedule, PreferNoSchedule or NoExecute.
                            timeAdded:
                              type: string
                              description: When the taint was added.
                              format: date-time
                          required:
                          - effect
                          - key
                        x-kubernetes-list-type: atomic
                      lifecycleHooks:
                        type: object
                        description: Hooks that block steps of the Machine's deletion.
                        properties:
                          preDrain:
                            type: array
                            description: nodesmith does not drain the Node until this list is empty.
                            items:
                              type: object
                              description: A hook that blocks a step of the deletion until its owner removes it.
                              properties:
                                name:
                                  type: string
                                  description: The hook's name, which must be unique in its list. It may have a DNS prefix.
                                  minLength: 3
                                  maxLength: 256
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                owner:
                                  type: string
                                  description: The controller or person that will remove the hook.
                                  minLength: 3
                                  maxLength: 512
                              required:
                              - name
                              - owner
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                          preTerminate:
                            type: array
                            description: nodesmith does not delete the instance until this list is empty.
                            items:
                              type: object
                              description: A hook that blocks a step of the deletion until its owner removes it.
                              properties:
                                name:
                                  type: string
                                  description: The hook's name, which must be unique in its list. It may have a DNS prefix.
                                  minLength: 3
                                  maxLength: 256
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                owner:
                                  type: string
                                  description: The controller or person that will remove the hook.
                                  minLength: 3
                                  maxLength: 512
                              required:
                              - name
                              - owner
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                      authoritativeAPI:
                        type: string
                        description: The API that should manage this object. Unset means MachineAPI.
                        enum:
                        - MachineAPI
                        - ClusterAPI
              authoritativeAPI:
                type: string
                description: The API that should manage this object. Unset means MachineAPI.
                enum:
                - MachineAPI
                - ClusterAPI
          status:
            type: object
            description: The last observed state of the set's Machines.
            properties:
              replicas:
                type: integer
                format: int32
                description: The number of the set's Machines that are not being deleted.
              fullyLabeledReplicas:
                type: integer
                format: int32
                description: The number of replicas that have every label of the template.
              readyReplicas:
                type: integer
                format: int32
                description: The number of replicas whose Node is Ready.
              availableReplicas:
                type: integer
                format: int32
                description: The number of replicas whose Node has been Ready for minReadySeconds, and has no startup taint.
              labelSelector:
                type: string
                description: The selector as a string, for the scale subresource.
                minLength: 1
                maxLength: 4096
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this status describes.
              conditions:
                type: array
                description: The object's current conditions. A condition that is not True says why.
                items:
                  type: object
                  description: One aspect of the object's state.
                  properties:
                    type:
                      type: string
                      description: The name of the condition.
                    status:
                      type: string
                      description: True, False or Unknown.
                    severity:
                      type: string
                      description: Set unless the status is True. Info is an ordinary wait. Warning means that nodesmith is
                        retrying, but you may need to act. Error means that nodesmith is not retrying.
                    reason:
                      type: string
                      description: The cause, as one CamelCase word for programs to read.
                    message:
                      type: string
                      description: A description of the cause, and of how to fix it.
                    lastTransitionTime:
                      type: string
                      description: When the condition last changed.
                      format: date-time
                  required:
                  - lastTransitionTime
                  - status
                  - type
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              errorReason:
                type: string
                description: Stored for other controllers. nodesmith reports problems in conditions.
              errorMessage:
                type: string
                description: Stored for other controllers. nodesmith reports problems in conditions.
              authoritativeAPI:
                type: string
                description: The API that manages this object. nodesmith leaves the object alone if this is ClusterAPI or
                  Migrating.
                enum:
                - MachineAPI
                - ClusterAPI
                - Migrating
                x-kubernetes-validations:
                - rule: self == oldSelf || self == 'Migrating' || oldSelf == 'Migrating'
                  message: must pass through Migrating to change
              synchronizedAPI:
                type: string
                description: The API from which a migration last copied this object.
                enum:
                - MachineAPI
                - ClusterAPI
              synchronizedGeneration:
                type: integer
                format: int64
                description: The generation that a migration last copied.
                minimum: 0
            x-kubernetes-validations:
            - rule: '!has(oldSelf.authoritativeAPI) || has(self.authoritativeAPI)'
              message: authoritativeAPI cannot be unset
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinehealthchecks.machine.openshift.io
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
spec:
  group: machine.openshift.io
  names:
    kind: MachineHealthCheck
    listKind: MachineHealthCheckList
    plural: machinehealthchecks
    singular: machinehealthcheck
    shortNames:
    - mhc
    - mhcs
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: MaxUnhealthy
      jsonPath: .spec.maxUnhealthy
      type: string
    - name: ExpectedMachines
      jsonPath: .status.expectedMachines
      type: integer
    - name: CurrentHealthy
      jsonPath: .status.currentHealthy
      type: integer
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        description: A MachineHealthCheck deletes Machines that fail, never get a Node, or whose Node stays unhealthy, so
          that their set replaces them.
        properties:
          apiVersion:
            type: string
            description: The group and version of this schema.
          kind:
            type: string
            description: The kind of this object.
          metadata:
            type: object
          spec:
            type: object
            description: Which Machines to check, and when they count as unhealthy.
            properties:
              selector:
                type: object
                description: Selects the Machines to check. An empty selector selects all Machines in the namespace.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present, with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    description: Requirements on labels, which must all be met.
                    items:
                      type: object
                      description: A requirement on one label.
                      properties:
                        key:
                          type: string
                          description: The label's key.
                        operator:
                          type: string
                          description: In, NotIn, Exists or DoesNotExist.
                        values:
                          type: array
                          description: The values for In and NotIn.
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                    x-kubernetes-list-type: atomic
                x-kubernetes-map-type: atomic
              unhealthyConditions:
                type: array
                description: A Machine is unhealthy if its Node has any of these conditions.
                items:
                  type: object
                  description: A Node condition that makes the Machine unhealthy if it lasts too long.
                  properties:
                    type:
                      type: string
                      description: The type of a Node's condition, such as Ready.
                      minLength: 1
                    status:
                      type: string
                      description: The condition's status, such as Unknown.
                      minLength: 1
                    timeout:
                      type: string
                      description: How long the condition may last before the Machine is remediated, such as 300s.
                      pattern: "^([0-9]+(\\.[0-9]+)?(ns|us|\xB5s|ms|s|m|h))+$"
                minItems: 1
              maxUnhealthy:
                description: If more Machines than this are not healthy, none is remediated. A percentage rounds down.
                anyOf:
                - type: integer
                - type: string
                x-kubernetes-int-or-string: true
                pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                default: 100%
              nodeStartupTimeout:
                type: string
                description: How long a Machine may take to get a Node. 0 means no limit.
                pattern: "^0|([0-9]+(\\.[0-9]+)?(ns|us|\xB5s|ms|s|m|h))+$"
                default: '10m'
              remediationTemplate:
                type: object
                description: If set, the check deletes no Machine. For each unhealthy Machine it creates a request from this
                  template, for another controller to act on.
                properties:
                  apiVersion:
                    type: string
                    description: The template's group and version.
                  kind:
                    type: string
                    description: The template's kind. The request's kind is this without the suffix Template.
                  name:
                    type: string
                    description: The template's name, in the check's namespace.
                  fieldPath:
                    type: string
                    description: Stored, but not used.
                  namespace:
                    type: string
                    description: Stored, but not used.
                  resourceVersion:
                    type: string
                    description: Stored, but not used.
                  uid:
                    type: string
                    description: Stored, but not used.
                x-kubernetes-map-type: atomic
          status:
            type: object
            description: The last observed state of the selected Machines.
            properties:
              expectedMachines:
                type: integer
                description: The number of selected Machines.
                minimum: 0
              currentHealthy:
                type: integer
                description: The number of healthy Machines.
                minimum: 0
              remediationsAllowed:
                type: integer
                format: int32
                description: How many more Machines may become unhealthy before remediation stops.
                minimum: 0
              conditions:
                type: array
                description: The object's current conditions. A condition that is not True says why.
                items:
                  type: object
                  description: One aspect of the object's state.
                  properties:
                    type:
                      type: string
                      description: The name of the condition.
                    status:
                      type: string
                      description: True, False or Unknown.
                    severity:
                      type: string
                      description: Set unless the status is True. Info is an ordinary wait. Warning means that nodesmith is
                        retrying, but you may need to act. Error means that nodesmith is not retrying.
                    reason:
                      type: string
                      description: The cause, as one CamelCase word for programs to read.
                    message:
                      type: string
                      description: A description of the cause, and of how to fix it.
                    lastTransitionTime:
                      type: string
                      description: When the condition last changed.
                      format: date-time
                  required:
                  - lastTransitionTime
                  - status
                  - type
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineautoscalers.autoscaling.openshift.io
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
spec:
  group: autoscaling.openshift.io
  names:
    kind: MachineAutoscaler
    listKind: MachineAutoscalerList
    plural: machineautoscalers
    singular: machineautoscaler
    shortNames:
    - ma
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Ref Kind
      jsonPath: .spec.scaleTargetRef.kind
      type: string
    - name: Ref Name
      jsonPath: .spec.scaleTargetRef.name
      type: string
    - name: Min
      jsonPath: .spec.minReplicas
      type: integer
    - name: Max
      jsonPath: .spec.maxReplicas
      type: integer
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        description: A MachineAutoscaler sets the minimum and maximum size of one MachineSet for the cluster autoscaler.
        properties:
          apiVersion:
            type: string
            description: The group and version of this schema.
          kind:
            type: string
            description: The kind of this object.
          metadata:
            type: object
          spec:
            type: object
            description: The MachineSet to autoscale, and its minimum and maximum size.
            properties:
              minReplicas:
                type: integer
                format: int32
                description: The fewest replicas that the autoscaler may scale the set down to.
                minimum: 0
              maxReplicas:
                type: integer
                format: int32
                description: The most replicas that the autoscaler may scale the set up to.
                minimum: 1
              scaleTargetRef:
                type: object
                description: The MachineSet to scale.
                properties:
                  apiVersion:
                    type: string
                    description: The target's group and version, machine.openshift.io/v1beta1.
                  kind:
                    type: string
                    description: The target's kind, which must be MachineSet.
                    minLength: 1
                  name:
                    type: string
                    description: The name of a MachineSet in the same namespace.
                    minLength: 1
                required:
                - kind
                - name
            required:
            - maxReplicas
            - minReplicas
            - scaleTargetRef
          status:
            type: object
            description: What nodesmith last did for this object. Problems are reported in Events.
            properties:
              lastTargetRef:
                type: object
                description: The MachineSet to which nodesmith last applied the minimum and maximum.
                properties:
                  apiVersion:
                    type: string
                    description: The target's group and version, machine.openshift.io/v1beta1.
                  kind:
                    type: string
                    description: The target's kind, which must be MachineSet.
                    minLength: 1
                  name:
                    type: string
                    description: The name of a MachineSet in the same namespace.
                    minLength: 1
                required:
                - kind
                - name
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterautoscalers.autoscaling.openshift.io
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
spec:
  group: autoscaling.openshift.io
  names:
    kind: ClusterAutoscaler
    listKind: ClusterAutoscalerList
    plural: clusterautoscalers
    singular: clusterautoscaler
    shortNames:
    - ca
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        description: A ClusterAutoscaler deploys the Kubernetes cluster autoscaler. It must be named default.
        properties:
          apiVersion:
            type: string
            description: The group and version of this schema.
          kind:
            type: string
            description: The kind of this object.
          metadata:
            type: object
          spec:
            type: object
            description: The autoscaler's settings. For a field that is unset, the autoscaler uses its own default.
            properties:
              resourceLimits:
                type: object
                description: Limits on the whole cluster's totals, which include Nodes that are not autoscaled.
                properties:
                  maxNodesTotal:
                    type: integer
                    format: int32
                    description: The maximum number of Nodes. Unset or 0 means no limit.
                    minimum: 0
                  cores:
                    type: object
                    description: The limits for CPU cores.
                    properties:
                      min:
                        type: integer
                        format: int32
                        description: The autoscaler does not scale down below this total.
                        minimum: 0
                      max:
                        type: integer
                        format: int32
                        description: The autoscaler does not scale up above this total.
                    required:
                    - max
                    - min
                  memory:
                    type: object
                    description: The limits for memory, in GiB.
                    properties:
                      min:
                        type: integer
                        format: int32
                        description: The autoscaler does not scale down below this total.
                        minimum: 0
                      max:
                        type: integer
                        format: int32
                        description: The autoscaler does not scale up above this total.
                    required:
                    - max
                    - min
                  gpus:
                    type: array
                    description: The limits for each type of GPU.
                    items:
                      type: object
                      description: The limits for GPUs of one type.
                      properties:
                        type:
                          type: string
                          description: The value of the Nodes' label cluster-api/accelerator.
                          minLength: 1
                        min:
                          type: integer
                          format: int32
                          description: The autoscaler does not scale down below this total.
                          minimum: 0
                        max:
                          type: integer
                          format: int32
                          description: The autoscaler does not scale up above this total.
                          minimum: 1
                      required:
                      - max
                      - min
                      - type
              scaleDown:
                type: object
                description: When the autoscaler removes Nodes. It also removes Nodes if you leave this section out.
                properties:
                  enabled:
                    type: boolean
                    description: Whether the autoscaler removes Nodes at all.
                  delayAfterAdd:
                    type: string
                    description: How long scaling down pauses after a scale-up. Unset means 10m.
                    pattern: ([0-9]*(\.[0-9]*)?[a-z]+)+
                  delayAfterDelete:
                    type: string
                    description: How long scaling down pauses after removing a Node. Unset means no pause.
                    pattern: ([0-9]*(\.[0-9]*)?[a-z]+)+
                  delayAfterFailure:
                    type: string
                    description: How long scaling down pauses after a failed removal. Unset means 3m.
                    pattern: ([0-9]*(\.[0-9]*)?[a-z]+)+
                  unneededTime:
                    type: string
                    description: How long a Node must be unneeded before it is removed. Unset means 10m.
                    pattern: ([0-9]*(\.[0-9]*)?[a-z]+)+
                  utilizationThreshold:
                    type: string
                    description: A Node may be removed if its pods request less than this share of it. Unset means 0.5.
                    pattern: (0.[0-9]+)
                  cordonNodeBeforeTerminating:
                    type: string
                    description: Whether a Node is cordoned before it is removed. Unset means Enabled.
                    enum:
                    - Enabled
                    - Disabled
                required:
                - enabled
              scaleUp:
                type: object
                description: When the autoscaler adds Nodes.
                properties:
                  newPodScaleUpDelay:
                    type: string
                    description: The autoscaler adds no Node for a pod that is younger than this.
                    pattern: ([0-9]*(\.[0-9]*)?[a-z]+)+
              maxPodGracePeriod:
                type: integer
                format: int32
                description: How many seconds a pod has to stop when its Node is removed. Unset means 600.
              maxNodeProvisionTime:
                type: string
                description: How long the autoscaler waits for a new Node to join. Unset means 15m.
                pattern: "^([0-9]+(\\.[0-9]+)?(ns|us|\xB5s|ms|s|m|h))+$"
              podPriorityThreshold:
                type: integer
                format: int32
                description: Pods with a lower priority than this cause no scale-up, and block no scale-down. Unset means
                  -10.
              balanceSimilarNodeGroups:
                type: boolean
                description: Whether sets of the same type and labels are kept the same size.
              balancingIgnoredLabels:
                type: array
                description: Labels to ignore when deciding whether sets are similar.
                items:
                  type: string
              ignoreDaemonsetsUtilization:
                type: boolean
                description: Whether DaemonSets' pods are left out of a Node's utilization.
              skipNodesWithLocalStorage:
                type: boolean
                description: Whether a pod with local storage prevents its Node's removal. Unset means true.
              logVerbosity:
                type: integer
                format: int32
                description: The autoscaler's log level. Unset means 1.
                minimum: 0
              expanders:
                type: array
                description: How to choose which MachineSet to scale up. Each entry breaks the ties that the previous entry
                  leaves. Unset means LeastWaste.
                items:
                  type: string
                  enum:
                  - LeastWaste
                  - Priority
                  - Random
                x-kubernetes-list-type: set
                maxItems: 3
              enforceNodeGroupMinSize:
                type: string
                description: Whether a set that is below its minimum size is scaled up even if no pod is pending.
                enum:
                - Enabled
                - Disabled
                default: Disabled
              startupTaints:
                type: array
                description: The keys of taints that a new Node has only until it is ready.
                items:
                  type: string
                x-kubernetes-list-type: set
          status:
            type: object
            description: Always empty. Problems are reported in Events.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controlplanemachinesets.machine.openshift.io
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
spec:
  group: machine.openshift.io
  names:
    kind: ControlPlaneMachineSet
    listKind: ControlPlaneMachineSetList
    plural: controlplanemachinesets
    singular: controlplanemachineset
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Desired
      jsonPath: .spec.replicas
      type: integer
    - name: Current
      jsonPath: .status.replicas
      type: integer
    - name: Ready
      jsonPath: .status.readyReplicas
      type: integer
    - name: Updated
      jsonPath: .status.updatedReplicas
      type: integer
    - name: Unavailable
      jsonPath: .status.unavailableReplicas
      type: integer
    - name: State
      jsonPath: .spec.state
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.labelSelector
    schema:
      openAPIV3Schema:
        type: object
        description: A ControlPlaneMachineSet replaces missing and outdated control-plane Machines. It must be named cluster.
        properties:
          apiVersion:
            type: string
            description: The group and version of this schema.
          kind:
            type: string
            description: The kind of this object.
          metadata:
            type: object
          spec:
            type: object
            description: The desired state of the control plane.
            properties:
              state:
                type: string
                description: An Inactive set only reports. An Active set also creates and deletes Machines, and cannot be
                  made Inactive again.
                enum:
                - Active
                - Inactive
                default: Inactive
                x-kubernetes-validations:
                - rule: oldSelf != 'Active' || self == oldSelf
                  message: state cannot be changed once Active
              replicas:
                type: integer
                format: int32
                description: The number of control-plane Machines. It cannot be changed.
                enum:
                - 1
                - 3
                - 5
                default: 3
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: replicas is immutable
              machineNamePrefix:
                type: string
                description: The prefix of new Machines' names, which are PREFIX-RANDOM-INDEX. Unset means CLUSTER-master.
                minLength: 1
                maxLength: 245
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              strategy:
                type: object
                description: How the set replaces outdated Machines.
                properties:
                  type:
                    type: string
                    description: RollingUpdate replaces outdated Machines one at a time. OnDelete replaces a Machine only
                      when it is deleted.
                    enum:
                    - RollingUpdate
                    - OnDelete
                    default: RollingUpdate
                default:
                  type: RollingUpdate
              selector:
                type: object
                description: Selects the control-plane Machines. It must match the template's labels, and cannot be changed.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present, with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    description: Requirements on labels, which must all be met.
                    items:
                      type: object
                      description: A requirement on one label.
                      properties:
                        key:
                          type: string
                          description: The label's key.
                        operator:
                          type: string
                          description: In, NotIn, Exists or DoesNotExist.
                        values:
                          type: array
                          description: The values for In and NotIn.
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                    x-kubernetes-list-type: atomic
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: selector is immutable
              template:
                type: object
                description: The template for the Machines. A Machine whose providerSpec differs from it is outdated.
                properties:
                  machineType:
                    type: string
                    description: The name of the field that holds the template.
                    enum:
                    - machines_v1beta1_machine_openshift_io
                  machines_v1beta1_machine_openshift_io:
                    type: object
                    description: The template for Machines of machine.openshift.io/v1beta1.
                    properties:
                      metadata:
                        type: object
                        description: Labels and annotations for each new Machine.
                        properties:
                          labels:
                            type: object
                            description: Labels to set.
                            additionalProperties:
                              type: string
                            x-kubernetes-validations:
                            - rule: '''machine.openshift.io/cluster-api-machine-role'' in self && self[''machine.openshift.io/cluster-api-machine-role'']
                                == ''master'''
                              message: the label machine.openshift.io/cluster-api-machine-role must be master
                            - rule: '''machine.openshift.io/cluster-api-machine-type'' in self && self[''machine.openshift.io/cluster-api-machine-type'']
                                == ''master'''
                              message: the label machine.openshift.io/cluster-api-machine-type must be master
                            - rule: '''machine.openshift.io/cluster-api-cluster'' in self'
                              message: the label machine.openshift.io/cluster-api-cluster is required
                          annotations:
                            type: object
                            description: Annotations to set.
                            additionalProperties:
                              type: string
                        required:
                        - labels
                      spec:
                        type: object
                        description: The instance to launch, and the labels, annotations and taints for its Node.
                        properties:
                          providerSpec:
                            type: object
                            description: The cloud's settings for the instance.
                            properties:
                              value:
                                type: object
                                description: Settings such as the instance type and image. The field `kind` says which cloud
                                  they are for.
                                x-kubernetes-preserve-unknown-fields: true
                          providerID:
                            type: string
                            description: The instance's provider ID, which its Node also has. nodesmith sets it.
                          metadata:
                            type: object
                            description: Labels and annotations for the Node.
                            properties:
                              labels:
                                type: object
                                description: Labels to set.
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                description: Annotations to set.
                                additionalProperties:
                                  type: string
                              name:
                                type: string
                                description: Stored, but not used.
                              generateName:
                                type: string
                                description: Stored, but not used.
                              namespace:
                                type: string
                                description: Stored, but not used.
                              ownerReferences:
                                type: array
                                description: Stored, but not used.
                                items:
                                  type: object
                                  description: An object that owns this object.
                                  properties:
                                    apiVersion:
                                      type: string
                                      description: The owner's group and version.
                                    kind:
                                      type: string
                                      description: The owner's kind.
                                    name:
                                      type: string
                                      description: The owner's name.
                                    uid:
                                      type: string
                                      description: The owner's UID.
                                    controller:
                                      type: boolean
                                      description: Whether this owner manages the object.
                                    blockOwnerDeletion:
                                      type: boolean
                                      description: If true, a foreground deletion of the owner waits until this object is
                                        gone.
                                  required:
                                  - apiVersion
                                  - kind
                                  - name
                                  - uid
                                  x-kubernetes-map-type: atomic
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                - uid
                          taints:
                            type: array
                            description: Taints for the Node.
                            items:
                              type: object
                              description: One taint.
                              properties:
                                key:
                                  type: string
                                  description: The taint's key.
                                value:
                                  type: string
                                  description: The taint's value.
                                effect:
                                  type: string
                                  description: NoSchedule, PreferNoSchedule or NoExecute.
                                timeAdded:
                                  type: string
                                  description: When the taint was added.
                                  format: date-time
                              required:
                              - effect
                              - key
                            x-kubernetes-list-type: atomic
                          lifecycleHooks:
                            type: object
                            description: Hooks that block steps of the Machine's deletion.
                            properties:
                              preDrain:
                                type: array
                                description: nodesmith does not drain the Node until this list is empty.
                                items:
                                  type: object
                                  description: A hook that blocks a step of the deletion until its owner removes it.
                                  properties:
                                    name:
                                      type: string
                                      description: The hook's name, which must be unique in its list. It may have a DNS prefix.
                                      minLength: 3
                                      maxLength: 256
                                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                    owner:
                                      type: string
                                      description: The controller or person that will remove the hook.
                                      minLength: 3
                                      maxLength: 512
                                  required:
                                  - name
                                  - owner
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                - name
                              preTerminate:
                                type: array
                                description: nodesmith does not delete the instance until this list is empty.
                                items:
                                  type: object
                                  description: A hook that blocks a step of the deletion until its owner removes it.
                                  properties:
                                    name:
                                      type: string
                                      description: The hook's name, which must be unique in its list. It may have a DNS prefix.
                                      minLength: 3
                                      maxLength: 256
                                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                    owner:
                                      type: string
                                      description: The controller or person that will remove the hook.
                                      minLength: 3
                                      maxLength: 512
                                  required:
                                  - name
                                  - owner
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                - name
                          authoritativeAPI:
                            type: string
                            description: The API that should manage this object. Unset means MachineAPI.
                            enum:
                            - MachineAPI
                            - ClusterAPI
                      failureDomains:
                        type: object
                        description: The failure domains over which the set spreads its Machines. Each domain overrides a
                          part of the providerSpec.
                        properties:
                          platform:
                            type: string
                            description: Says which one of the other fields is set.
                            enum:
                            - ''
                            - AWS
                            - Azure
                            - BareMetal
                            - GCP
                            - Libvirt
                            - OpenStack
                            - None
                            - VSphere
                            - oVirt
                            - IBMCloud
                            - KubeVirt
                            - EquinixMetal
                            - PowerVS
                            - AlibabaCloud
                            - Nutanix
                            - External
                          aws:
                            type: array
                            description: The domains on AWS.
                            items:
                              type: object
                              description: 'A failure domain on AWS: a zone, a subnet or both.'
                              properties:
                                placement:
                                  type: object
                                  description: Replaces the providerSpec's zone.
                                  properties:
                                    availabilityZone:
                                      type: string
                                      description: The zone's name.
                                  required:
                                  - availabilityZone
                                subnet:
                                  type: object
                                  description: Replaces the providerSpec's subnet.
                                  properties:
                                    type:
                                      type: string
                                      description: Says which one of the other fields is set.
                                      enum:
                                      - ID
                                      - ARN
                                      - Filters
                                    id:
                                      type: string
                                      description: The subnet's id.
                                    arn:
                                      type: string
                                      description: The subnet's ARN.
                                    filters:
                                      type: array
                                      description: Filters that find the subnet.
                                      items:
                                        type: object
                                        description: An EC2 filter.
                                        properties:
                                          name:
                                            type: string
                                            description: The filter's name.
                                          values:
                                            type: array
                                            description: The values that the filter matches.
                                            items:
                                              type: string
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - type
                                  x-kubernetes-validations:
                                  - rule: 'has(self.type) && self.type == ''ID'' ? has(self.id) : !has(self.id)'
                                    message: id is required when type is ID, and forbidden otherwise
                                  - rule: 'has(self.type) && self.type == ''ARN'' ? has(self.arn) : !has(self.arn)'
                                    message: arn is required when type is ARN, and forbidden otherwise
                                  - rule: 'has(self.type) && self.type == ''Filters'' ? has(self.filters) : !has(self.filters)'
                                    message: filters is required when type is Filters, and forbidden otherwise
                              minProperties: 1
                            x-kubernetes-list-type: atomic
                          azure:
                            type: array
                            description: The domains on Azure.
                            items:
                              type: object
                              description: 'A failure domain on Azure: a zone, and optionally a subnet.'
                              properties:
                                zone:
                                  type: string
                                  description: The zone's number.
                                subnet:
                                  type: string
                                  description: The subnet's name.
                                  maxLength: 80
                                  pattern: ^[a-zA-Z0-9](?:[a-zA-Z0-9._-]*[a-zA-Z0-9_])?$
                              required:
                              - zone
                            x-kubernetes-list-type: atomic
                          gcp:
                            type: array
                            description: The domains on GCP.
                            items:
                              type: object
                              description: A zone.
                              properties:
                                zone:
                                  type: string
                                  description: The zone's name.
                              required:
                              - zone
                            x-kubernetes-list-type: atomic
                          openstack:
                            type: array
                            description: The domains on OpenStack.
                            items:
                              type: object
                              description: 'A failure domain on OpenStack: the zones of the server and of its root volume.'
                              properties:
                                availabilityZone:
                                  type: string
                                  description: The server's availability zone in Nova.
                                  minLength: 1
                                  maxLength: 63
                                  pattern: '^[^: ]*$'
                                rootVolume:
                                  type: object
                                  description: Settings for the root volume. They apply only if the providerSpec has a rootVolume.
                                  properties:
                                    availabilityZone:
                                      type: string
                                      description: The volume's availability zone in Cinder.
                                      minLength: 1
                                      maxLength: 63
                                      pattern: ^[^ ]*$
                                    volumeType:
                                      type: string
                                      description: The volume's type.
                                      minLength: 1
                                      maxLength: 255
                                  required:
                                  - volumeType
                              x-kubernetes-validations:
                              - rule: '!has(self.availabilityZone) || !has(self.rootVolume) || has(self.rootVolume.availabilityZone)'
                                message: rootVolume.availabilityZone is required when availabilityZone is set
                              minProperties: 1
                            x-kubernetes-list-type: atomic
                          vsphere:
                            type: array
                            description: The domains on vSphere.
                            items:
                              type: object
                              description: A failure domain that the Infrastructure object defines.
                              properties:
                                name:
                                  type: string
                                  description: The failure domain's name.
                              required:
                              - name
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                          nutanix:
                            type: array
                            description: Stored, but not supported.
                            items:
                              type: object
                              description: A failure domain that the Infrastructure object defines.
                              properties:
                                name:
                                  type: string
                                  description: The failure domain's name.
                                  minLength: 1
                                  maxLength: 64
                                  pattern: '[a-z0-9]([-a-z0-9]*[a-z0-9])?'
                              required:
                              - name
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                        required:
                        - platform
                        x-kubernetes-validations:
                        - rule: 'has(self.platform) && self.platform == ''AWS'' ? has(self.aws) : !has(self.aws)'
                          message: aws is required when platform is AWS, and forbidden otherwise
                        - rule: 'has(self.platform) && self.platform == ''Azure'' ? has(self.azure) : !has(self.azure)'
                          message: azure is required when platform is Azure, and forbidden otherwise
                        - rule: 'has(self.platform) && self.platform == ''GCP'' ? has(self.gcp) : !has(self.gcp)'
                          message: gcp is required when platform is GCP, and forbidden otherwise
                        - rule: 'has(self.platform) && self.platform == ''OpenStack'' ? has(self.openstack) : !has(self.openstack)'
                          message: openstack is required when platform is OpenStack, and forbidden otherwise
                        - rule: 'has(self.platform) && self.platform == ''VSphere'' ? has(self.vsphere) : !has(self.vsphere)'
                          message: vsphere is required when platform is VSphere, and forbidden otherwise
                        - rule: 'has(self.platform) && self.platform == ''Nutanix'' ? has(self.nutanix) : !has(self.nutanix)'
                          message: nutanix is required when platform is Nutanix, and forbidden otherwise
                    required:
                    - metadata
                    - spec
                required:
                - machineType
                x-kubernetes-validations:
                - rule: 'has(self.machineType) && self.machineType == ''machines_v1beta1_machine_openshift_io'' ? has(self.machines_v1beta1_machine_openshift_io)
                    : !has(self.machines_v1beta1_machine_openshift_io)'
                  message: machines_v1beta1_machine_openshift_io is required when machineType is machines_v1beta1_machine_openshift_io,
                    and forbidden otherwise
            required:
            - replicas
            - selector
            - template
          status:
            type: object
            description: The last observed state of the control-plane Machines.
            properties:
              replicas:
                type: integer
                format: int32
                description: The number of selected Machines.
              readyReplicas:
                type: integer
                format: int32
                description: The number of ready Machines.
              updatedReplicas:
                type: integer
                format: int32
                description: The number of Machines that are ready and up to date.
              unavailableReplicas:
                type: integer
                format: int32
                description: The number of replicas that have no ready Machine.
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this status describes.
              conditions:
                type: array
                description: The set's current conditions.
                items:
                  type: object
                  description: One aspect of the set's state.
                  properties:
                    type:
                      type: string
                      description: The name of the condition.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                    status:
                      type: string
                      description: Whether the condition is true.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: The cause, as one CamelCase word for programs to read.
                      minLength: 1
                      maxLength: 1024
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                    message:
                      type: string
                      description: A description of the cause, and of how to fix it.
                      maxLength: 32768
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      format: int64
                      description: The set's generation that this condition describes.
                      minimum: 0
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
{{- end }}
{{- if and $on.crds }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinepolicies.nodesmith.dev
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
spec:
  group: nodesmith.dev
  names:
    kind: MachinePolicy
    listKind: MachinePolicyList
    plural: machinepolicies
    singular: machinepolicy
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Accepted
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
      type: string
    - name: Sets
      jsonPath: .status.machineSets
      type: integer
    - name: Desired
      jsonPath: .status.replicas
      type: integer
    - name: Available
      jsonPath: .status.available
      type: integer
    - name: Outdated
      jsonPath: .status.outdated
      type: integer
    - name: Rollout
      jsonPath: .status.conditions[?(@.type=="UpToDate")].reason
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Message
      jsonPath: .status.conditions[?(@.type=="UpToDate")].message
      type: string
      priority: 1
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        description: A MachinePolicy adds rolling replacement, capacity fallback, drain deadlines and clean-up to the MachineSets
          that it selects.
        properties:
          apiVersion:
            type: string
            description: The group and version of this schema.
          kind:
            type: string
            description: The kind of this object.
          metadata:
            type: object
          spec:
            type: object
            description: What the policy does for the selected MachineSets. Each section is optional.
            properties:
              selector:
                type: object
                description: Selects MachineSets by their own labels, not their templates'. An empty selector selects every
                  set in the namespace.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present, with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    description: Requirements on labels, which must all be met.
                    items:
                      type: object
                      description: A requirement on one label.
                      properties:
                        key:
                          type: string
                          description: The label's key.
                        operator:
                          type: string
                          description: In, NotIn, Exists or DoesNotExist.
                        values:
                          type: array
                          description: The values for In and NotIn.
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - rule: 'self.operator in (has(self.values) && size(self.values) > 0 ? [''In'', ''NotIn''] : [''Exists'',
                          ''DoesNotExist''])'
                        message: operator must be In or NotIn with values, or Exists or DoesNotExist without
                    x-kubernetes-list-type: atomic
                    maxItems: 64
                x-kubernetes-map-type: atomic
              rollout:
                type: object
                description: Replaces Machines when their set's template changes. All the selected sets share one maxSurge
                  and one maxUnavailable.
                properties:
                  maxSurge:
                    description: How many Machines the sets may have above their replicas. A percentage rounds up.
                    anyOf:
                    - type: integer
                    - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^((100|[1-9]?[0-9])%|0|[1-9][0-9]{0,8})$
                    default: 1
                    x-kubernetes-validations:
                    - rule: type(self) == string || self >= 0
                      message: must not be negative
                  maxUnavailable:
                    description: How many replicas may lack an available Machine. A percentage rounds down.
                    anyOf:
                    - type: integer
                    - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^((100|[1-9]?[0-9])%|0|[1-9][0-9]{0,8})$
                    default: 0
                    x-kubernetes-validations:
                    - rule: type(self) == string || self >= 0
                      message: must not be negative
                  paused:
                    type: boolean
                    description: If true, the rollout creates nothing, and deletes only a stuck new Machine of an autoscaled
                      set. The sets still scale.
                  readyTimeout:
                    type: string
                    description: The rollout halts if a new Machine is not available at this age.
                    pattern: ^([0-9]+(\.[0-9]+)?(s|m|h))+$
                    maxLength: 32
                    default: '12m'
                    x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be a duration above zero, such as 90m or 720h
                  maxAge:
                    type: string
                    description: Also replace Machines that are older than this, such as 720h.
                    pattern: ^([0-9]+(\.[0-9]+)?(s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be a duration above zero, such as 90m or 720h
                  existingDrift:
                    type: string
                    description: Whether to replace Machines that already differed from the template when the policy first
                      saw their set.
                    enum:
                    - Keep
                    - Replace
                    default: Keep
                  userDataChanges:
                    type: string
                    description: Whether to replace Machines whose user-data Secret has changed.
                    enum:
                    - Keep
                    - Replace
                    default: Keep
                  imageChanges:
                    type: string
                    description: Whether to replace Machines when the template's image name, filter, family or `latest` points
                      to a new image.
                    enum:
                    - Keep
                    - Replace
                    default: Keep
                  readinessGates:
                    type: array
                    description: Conditions besides Ready that a Node must have before its Machine counts as available.
                    items:
                      type: object
                      description: A condition that a Node must have.
                      properties:
                        conditionType:
                          type: string
                          description: The condition's type, such as NetworkUnavailable.
                          pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          maxLength: 317
                        status:
                          type: string
                          description: The status that the condition must have.
                          enum:
                          - 'True'
                          - 'False'
                          default: 'True'
                      required:
                      - conditionType
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - conditionType
                    maxItems: 32
                  restartedAt:
                    type: string
                    description: Replace every Machine that was created before this time. `nodesmith rollout restart` sets
                      it.
                    format: date-time
                  retriedAt:
                    type: string
                    description: Delete the Machines that halt the rollout and were created before this time. `nodesmith rollout
                      retry` sets it.
                    format: date-time
                  windows:
                    type: array
                    description: When replacements may start. Unset means at any time.
                    items:
                      type: object
                      description: A maintenance window, in which replacements may start.
                      properties:
                        days:
                          type: array
                          description: The days on which the window opens. Unset means every day.
                          items:
                            type: string
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                          x-kubernetes-list-type: atomic
                        start:
                          type: string
                          description: The time of day at which the window opens, such as 22:00.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                        end:
                          type: string
                          description: The time of day at which the window closes. That is on the next day, unless it is later
                            than start.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      required:
                      - end
                      - start
                    x-kubernetes-list-type: atomic
                    maxItems: 32
                  timeZone:
                    type: string
                    description: The time zone of the windows, such as Europe/Berlin.
                    pattern: ^[A-Z][A-Za-z0-9_+/-]*$
                    maxLength: 64
                    default: UTC
                    x-kubernetes-validations:
                    - rule: self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                      message: must be a time zone's name, such as Europe/Berlin
                x-kubernetes-validations:
                - rule: '!((type(self.maxSurge) == string ? self.maxSurge in [''0'', ''0%''] : self.maxSurge == 0) && (type(self.maxUnavailable)
                    == string ? self.maxUnavailable in [''0'', ''0%''] : self.maxUnavailable == 0))'
                  message: maxSurge and maxUnavailable cannot both be 0
                - rule: '!has(self.maxAge) || duration(self.maxAge) > duration(self.readyTimeout)'
                  message: maxAge must be longer than readyTimeout
              fallback:
                type: object
                description: What to launch when the cloud has no capacity for the instance that a Machine asks for.
                properties:
                  instanceTypes:
                    type: array
                    description: Other instance types, VM sizes or flavors to try, in order.
                    items:
                      type: string
                      minLength: 1
                      maxLength: 255
                    x-kubernetes-list-type: set
                    maxItems: 20
                  onDemand:
                    type: boolean
                    description: If true, and no type is available as spot, try all the types again on demand.
                  returnAfter:
                    type: string
                    description: Try to replace a Machine that runs on a fallback once it is this old, such as 6h. This needs
                      a rollout with a maxSurge above 0.
                    pattern: ^([0-9]+(\.[0-9]+)?(s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be a duration above zero, such as 90m or 720h
                x-kubernetes-validations:
                - rule: (has(self.instanceTypes) && size(self.instanceTypes) > 0) || (has(self.onDemand) && self.onDemand)
                  message: 'needs instanceTypes, or onDemand: true'
              drain:
                type: object
                description: Limits how long the drain of a Node may take.
                properties:
                  deadline:
                    type: string
                    description: How long a drain may take, from the first eviction. After that, nodesmith deletes the remaining
                      pods despite their PodDisruptionBudgets.
                    pattern: ^([0-9]+(\.[0-9]+)?(s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be a duration above zero, such as 90m or 720h
                required:
                - deadline
              failedMachines:
                type: object
                description: Replaces Failed Machines, with a growing wait while the replacements fail too.
                properties:
                  maxRetries:
                    type: integer
                    format: int32
                    description: How many rounds of replacements may fail before nodesmith stops trying in that set.
                    minimum: 1
                    default: 5
              startupTaints:
                type: array
                description: The keys of additional startup taints. nodesmith applies such a taint to a Node only once, and
                  the Machine is not available until the taint is removed.
                items:
                  type: string
                  pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                  maxLength: 317
                x-kubernetes-list-type: atomic
                maxItems: 32
              orphans:
                type: object
                description: Reports or deletes orphans, which are the cluster's cloud resources that have no Machine. With
                  a selector that is not empty, it covers only the orphans that are named after the selected sets.
                properties:
                  action:
                    type: string
                    description: Whether to delete orphans, or only report them.
                    enum:
                    - Report
                    - Delete
                    default: Report
                  gracePeriod:
                    type: string
                    description: How long a resource must have been an orphan before it is deleted. A value below 10m counts
                      as 10m.
                    pattern: ^([0-9]+(\.[0-9]+)?(s|m|h))+$
                    maxLength: 32
                    default: '1h'
                    x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be a duration above zero, such as 90m or 720h
                  maxDeletions:
                    type: integer
                    format: int32
                    description: The most orphans to delete in one grace period.
                    minimum: 1
                    default: 5
            x-kubernetes-validations:
            - rule: has(self.selector) || !(has(self.rollout) || has(self.fallback) || has(self.drain) || has(self.failedMachines)
                || has(self.startupTaints))
              message: selector is required; {} takes every MachineSet
            - rule: '!has(self.fallback) || !has(self.fallback.returnAfter) || (has(self.rollout) && !(type(self.rollout.maxSurge)
                == string ? self.rollout.maxSurge in [''0'', ''0%''] : self.rollout.maxSurge == 0))'
              message: fallback.returnAfter needs a rollout section whose maxSurge is above 0, since the new Machine comes
                first
          status:
            type: object
            description: The last observed state of the selected sets.
            properties:
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this status describes.
              machineSets:
                type: integer
                format: int32
                description: The number of selected sets.
              replicas:
                type: integer
                format: int32
                description: The total replicas of the sets that this policy's rollout applies to.
              available:
                type: integer
                format: int32
                description: The number of available Machines in the sets that the rollout applies to.
              outdated:
                type: integer
                format: int32
                description: The number of Machines that are still to be replaced, plus those counted in kept.
              kept:
                type: integer
                format: int32
                description: The number of Machines that differ in their template, user data or image, and that the policy
                  keeps.
              updated:
                type: integer
                format: int32
                description: The number of replicas whose Machine is available and does not need replacing.
              held:
                type: integer
                format: int32
                description: The number of Machines that only a do-not-disrupt annotation keeps from being replaced.
              onFallback:
                type: integer
                format: int32
                description: The number of Machines that were launched with a fallback option.
              observedImageCheck:
                type: string
                description: The value of the annotation nodesmith.dev/check-images that was last acted on.
              rollouts:
                type: array
                description: What the rollout remembers about each set.
                items:
                  type: object
                  description: What the rollout remembers about one MachineSet.
                  properties:
                    name:
                      type: string
                      description: The set's name.
                    uid:
                      type: string
                      description: The set's UID.
                    written:
                      type: string
                      description: A digest of the template that the set last had while no rollout was in progress.
                    canonical:
                      type: string
                      description: A digest of the canonical form of the template in `written`.
                    rolling:
                      type: string
                      description: A digest of the canonical form, without the fields that are changed in place.
                    tried:
                      type: array
                      description: Digests of the templates that the set has had since the one in `written`.
                      items:
                        type: string
                      x-kubernetes-list-type: atomic
                    tags:
                      type: object
                      description: The template's tags, if the cloud can change them in place.
                      additionalProperties:
                        type: string
                    retagged:
                      type: array
                      description: The keys of the tags that have changed under this policy.
                      items:
                        type: string
                      x-kubernetes-list-type: atomic
                    halt:
                      type: object
                      description: Why the rollout has halted.
                      properties:
                        message:
                          type: string
                          description: Which Machine did not become Ready, and why.
                        created:
                          type: string
                          description: When that Machine was created.
                          format: date-time
                        template:
                          type: string
                          description: A digest of the template's canonical form at the halt.
                        generation:
                          type: integer
                          format: int64
                          description: The policy's generation at the halt.
                        userData:
                          type: string
                          description: The user data's version at the halt, if userDataChanges is Replace.
                        image:
                          type: string
                          description: The image's version at the halt, if imageChanges is Replace.
                    started:
                      type: string
                      description: When the current rollout began.
                      format: date-time
                    lastShortage:
                      type: string
                      description: When a new Machine was last seen waiting for capacity.
                      format: date-time
                    departures:
                      type: array
                      description: The deleted Machines for whose pods or replacements the rollout is waiting.
                      items:
                        type: object
                        description: A Machine that the rollout has deleted.
                        properties:
                          machine:
                            type: string
                            description: The Machine's name.
                          at:
                            type: string
                            description: When the Machine was deleted.
                            format: date-time
                          retired:
                            type: boolean
                            description: Whether the Machine was deleted before its replacement was created.
                          instanceType:
                            type: string
                            description: The Machine's instance type.
                          owners:
                            type: array
                            description: The controllers that owned the Machine's pods, each as the start of its UID.
                            items:
                              type: string
                            x-kubernetes-list-type: atomic
                          unscheduledBefore:
                            type: object
                            description: For each controller in `owners`, how many of its pods were already unscheduled.
                            additionalProperties:
                              type: integer
                          daemons:
                            type: object
                            description: For each DaemonSet, whether its pod was Ready on the Machine's Node.
                            additionalProperties:
                              type: boolean
                      x-kubernetes-list-type: atomic
                    backlog:
                      type: object
                      description: For each controller, how many of its pods were unscheduled before the latest replacement
                        was created.
                      additionalProperties:
                        type: integer
                    returnBackoff:
                      type: object
                      description: The failed attempts to move a Machine off its fallback.
                      properties:
                        failures:
                          type: integer
                          format: int32
                          description: The number of attempts that failed in a row.
                        nextTry:
                          type: string
                          description: When the next attempt may start.
                          format: date-time
                        machine:
                          type: string
                          description: The new Machine of the last failed attempt.
                        message:
                          type: string
                          description: Why the last attempt failed.
                    setGeneration:
                      type: integer
                      format: int64
                      description: The set's generation that this entry describes.
                    userDataVersion:
                      type: string
                      description: The user-data Secret's resource version that this entry describes.
                  required:
                  - name
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              leaks:
                type: array
                description: The ids of instances that still exist after nodesmith saw their Machines being deleted.
                items:
                  type: string
                x-kubernetes-list-type: atomic
              conditions:
                type: array
                description: The object's current conditions. A condition that is not True says why.
                items:
                  type: object
                  description: One aspect of the object's state.
                  properties:
                    type:
                      type: string
                      description: The name of the condition.
                    status:
                      type: string
                      description: True, False or Unknown.
                    severity:
                      type: string
                      description: Set unless the status is True. Info is an ordinary wait. Warning means that nodesmith is
                        retrying, but you may need to act. Error means that nodesmith is not retrying.
                    reason:
                      type: string
                      description: The cause, as one CamelCase word for programs to read.
                    message:
                      type: string
                      description: A description of the cause, and of how to fix it.
                    lastTransitionTime:
                      type: string
                      description: When the condition last changed.
                      format: date-time
                  required:
                  - lastTransitionTime
                  - status
                  - type
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
{{- end }}
