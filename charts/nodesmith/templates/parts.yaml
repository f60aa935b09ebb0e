{{- /* Written by `make chart`. Do not edit. */}}
{{- $on := include "nodesmith.features" . | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  name: nodesmith
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: nodesmith
    app.kubernetes.io/name: nodesmith
spec:
  selector:
    app.kubernetes.io/name: nodesmith
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodesmith
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodesmith
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesmith-removal-guard
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  paramKind:
    apiVersion: machine.openshift.io/v1beta1
    kind: Machine
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - namespaces
    - apiGroups:
      - apiextensions.k8s.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - customresourcedefinitions
  matchConditions:
  - name: guarded
    expression: oldObject.metadata.name in ["{{ .Release.Namespace }}", "machines.machine.openshift.io", "machinesets.machine.openshift.io",
      "controlplanemachinesets.machine.openshift.io", "machinepolicies.nodesmith.dev", "machinehealthchecks.machine.openshift.io",
      "machineautoscalers.autoscaling.openshift.io", "clusterautoscalers.autoscaling.openshift.io"]
  validations:
  - expression: 'false'
    message: Machines exist in {{ .Release.Namespace }}, and this would delete them or what governs them. To remove nodesmith and
      keep them, leave the Namespace and the CRDs. To terminate their instances too, which includes any of the control plane
      and cannot be undone, have nodesmith running (apply it again if it is gone), run `kubectl delete -n {{ .Release.Namespace }}
      controlplanemachinesets,machineautoscalers,machinesets.machine.openshift.io,machines.machine.openshift.io --all`, and
      try again
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesmith-removal-guard
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  policyName: nodesmith-removal-guard
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    selector: {}
    parameterNotFoundAction: Allow
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesmith-restore-guard
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - machine.openshift.io
      apiVersions:
      - v1beta1
      operations:
      - CREATE
      resources:
      - machines
  matchConditions:
  - name: in-our-namespace
    expression: request.namespace == '{{ .Release.Namespace }}'
  - name: not-our-own
    expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:nodesmith'
  - name: has-an-instance
    expression: object.?spec.?providerID.orValue('') != ''
  - name: no-mirror
    expression: object.?spec.?authoritativeAPI.orValue('') != 'ClusterAPI'
  validations:
  - expression: '!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion + ''/'' + owner.kind in ["machine.openshift.io/v1beta1/MachineSet",
      "machine.openshift.io/v1/ControlPlaneMachineSet", "v1/Namespace"])'
    message: 'Kubernetes would delete this Machine, and so its instance, if its owner has been deleted or restored: remove
      metadata.ownerReferences, and the Machine''s set will adopt it again'
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesmith-restore-guard
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  policyName: nodesmith-restore-guard
  validationActions:
  - Deny
{{- if and $on.kubernetes }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesmith-removal-guard-machineautoscalers
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  paramKind:
    apiVersion: autoscaling.openshift.io/v1beta1
    kind: MachineAutoscaler
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - namespaces
    - apiGroups:
      - apiextensions.k8s.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - customresourcedefinitions
  matchConditions:
  - name: guarded
    expression: oldObject.metadata.name in ["{{ .Release.Namespace }}", "machineautoscalers.autoscaling.openshift.io"]
  validations:
  - expression: '!has(params.metadata.finalizers) || !(''machinetarget.autoscaling.openshift.io'' in params.metadata.finalizers)'
    message: a MachineAutoscaler in {{ .Release.Namespace }} has a finalizer, on which this would hang once nodesmith is gone. Have
      nodesmith running (apply it again if it is gone), run `kubectl delete -n {{ .Release.Namespace }} machineautoscalers --all`,
      and try again
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesmith-removal-guard-machineautoscalers
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  policyName: nodesmith-removal-guard-machineautoscalers
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    selector: {}
    parameterNotFoundAction: Allow
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesmith-removal-guard-controlplanemachinesets
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  paramKind:
    apiVersion: machine.openshift.io/v1
    kind: ControlPlaneMachineSet
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - namespaces
    - apiGroups:
      - apiextensions.k8s.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - customresourcedefinitions
  matchConditions:
  - name: guarded
    expression: oldObject.metadata.name in ["{{ .Release.Namespace }}", "controlplanemachinesets.machine.openshift.io"]
  validations:
  - expression: '!has(params.metadata.finalizers) || !(''controlplanemachineset.machine.openshift.io'' in params.metadata.finalizers)'
    message: a ControlPlaneMachineSet in {{ .Release.Namespace }} has a finalizer, on which this would hang once nodesmith is gone.
      Have nodesmith running (apply it again if it is gone), run `kubectl delete -n {{ .Release.Namespace }} controlplanemachinesets
      --all`, and try again
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesmith-removal-guard-controlplanemachinesets
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  policyName: nodesmith-removal-guard-controlplanemachinesets
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    selector: {}
    parameterNotFoundAction: Allow
  validationActions:
  - Deny
{{- end }}
{{- if and $on.kubernetes $on.webhooks }}
---
apiVersion: v1
kind: Service
metadata:
  name: machine-api-operator-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: nodesmith
    app.kubernetes.io/name: machine-api-operator-webhook
spec:
  selector:
    app.kubernetes.io/name: nodesmith
  ports:
  - name: https
    port: 443
    targetPort: webhook-server
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: machine-api
webhooks:
- name: default.machine.machine.openshift.io
  clientConfig:
    service:
      namespace: {{ .Release.Namespace | quote }}
      name: machine-api-operator-webhook
      port: 443
      path: /mutate-machine-openshift-io-v1beta1-machine
  rules:
  - apiGroups:
    - machine.openshift.io
    apiVersions:
    - v1beta1
    resources:
    - machines
    operations:
    - CREATE
  admissionReviewVersions:
  - v1
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 5
- name: default.machineset.machine.openshift.io
  clientConfig:
    service:
      namespace: {{ .Release.Namespace | quote }}
      name: machine-api-operator-webhook
      port: 443
      path: /mutate-machine-openshift-io-v1beta1-machineset
  rules:
  - apiGroups:
    - machine.openshift.io
    apiVersions:
    - v1beta1
    resources:
    - machinesets
    operations:
    - CREATE
    - UPDATE
  admissionReviewVersions:
  - v1
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 5
  matchConditions:
  - name: new-or-reset-to-one
    expression: request.operation == 'CREATE' || (object.?spec.?replicas.orValue(0) == 1 && oldObject.?spec.?replicas.orValue(1)
      != 1)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: machine-api
webhooks:
- name: validation.machine.machine.openshift.io
  clientConfig:
    service:
      namespace: {{ .Release.Namespace | quote }}
      name: machine-api-operator-webhook
      port: 443
      path: /validate-machine-openshift-io-v1beta1-machine
  rules:
  - apiGroups:
    - machine.openshift.io
    apiVersions:
    - v1beta1
    resources:
    - machines
    operations:
    - CREATE
    - UPDATE
  admissionReviewVersions:
  - v1
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 5
  matchConditions:
  - name: not-our-own-update
    expression: '!(request.operation == ''UPDATE'' && request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:nodesmith'')'
- name: validation.machineset.machine.openshift.io
  clientConfig:
    service:
      namespace: {{ .Release.Namespace | quote }}
      name: machine-api-operator-webhook
      port: 443
      path: /validate-machine-openshift-io-v1beta1-machineset
  rules:
  - apiGroups:
    - machine.openshift.io
    apiVersions:
    - v1beta1
    resources:
    - machinesets
    operations:
    - CREATE
    - UPDATE
  admissionReviewVersions:
  - v1
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 5
  matchConditions:
  - name: not-our-own-update
    expression: '!(request.operation == ''UPDATE'' && request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:nodesmith'')'
- name: controlplanemachineset.machine.openshift.io
  clientConfig:
    service:
      namespace: {{ .Release.Namespace | quote }}
      name: machine-api-operator-webhook
      port: 443
      path: /validate-machine-openshift-io-v1-controlplanemachineset
  rules:
  - apiGroups:
    - machine.openshift.io
    apiVersions:
    - v1
    resources:
    - controlplanemachinesets
    operations:
    - CREATE
    - UPDATE
  admissionReviewVersions:
  - v1
  failurePolicy: Fail
  sideEffects: None
  timeoutSeconds: 5
  matchConditions:
  - name: not-our-own-update
    expression: '!(request.operation == ''UPDATE'' && request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:nodesmith'')'
  - name: not-being-deleted
    expression: '!has(object.metadata.deletionTimestamp)'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: autoscaling.openshift.io
webhooks:
- name: clusterautoscalers.autoscaling.openshift.io
  clientConfig:
    service:
      namespace: {{ .Release.Namespace | quote }}
      name: machine-api-operator-webhook
      port: 443
      path: /validate-clusterautoscalers
  rules:
  - apiGroups:
    - autoscaling.openshift.io
    apiVersions:
    - v1
    resources:
    - clusterautoscalers
    operations:
    - CREATE
    - UPDATE
  admissionReviewVersions:
  - v1
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 5
  matchConditions:
  - name: not-our-own-update
    expression: '!(request.operation == ''UPDATE'' && request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:nodesmith'')'
- name: machineautoscalers.autoscaling.openshift.io
  clientConfig:
    service:
      namespace: {{ .Release.Namespace | quote }}
      name: machine-api-operator-webhook
      port: 443
      path: /validate-machineautoscalers
  rules:
  - apiGroups:
    - autoscaling.openshift.io
    apiVersions:
    - v1beta1
    resources:
    - machineautoscalers
    operations:
    - CREATE
    - UPDATE
  admissionReviewVersions:
  - v1
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 5
  matchConditions:
  - name: not-our-own-update
    expression: '!(request.operation == ''UPDATE'' && request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:nodesmith'')'
{{- end }}
{{- if and $on.openshift }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nodesmith
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nodesmith
  policyTypes:
  - Ingress
  ingress:
  - ports:
    - protocol: TCP
      port: 8080
    - protocol: TCP
      port: 9443
{{- end }}
{{- if and $on.terminationHandler }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesmith-termination-handler
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - nodes/status
  matchConditions:
  - name: handler
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:nodesmith-termination-handler'
  validations:
  - expression: request.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    message: a termination handler may mark only its own Node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesmith-termination-handler
  labels:
    app.kubernetes.io/part-of: nodesmith
spec:
  policyName: nodesmith-termination-handler
  validationActions:
  - Deny
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodesmith-termination-handler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: nodesmith
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesmith-termination-handler
  labels:
    app.kubernetes.io/part-of: nodesmith
rules:
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - nodes/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesmith-termination-handler
  labels:
    app.kubernetes.io/part-of: nodesmith
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodesmith-termination-handler
subjects:
- kind: ServiceAccount
  name: nodesmith-termination-handler
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- if and $on.openshift $on.terminationHandler }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodesmith-termination-handler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: nodesmith
rules:
- apiGroups:
  - security.openshift.io
  resources:
  - securitycontextconstraints
  verbs:
  - use
  resourceNames:
  - hostnetwork-v2
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodesmith-termination-handler
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/part-of: nodesmith
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodesmith-termination-handler
subjects:
- kind: ServiceAccount
  name: nodesmith-termination-handler
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- if and $on.bootstrapTokens }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesmith:kubelet-bootstrap
  labels:
    app.kubernetes.io/part-of: nodesmith
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:node-bootstrapper
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:bootstrappers:nodesmith
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesmith:get-nodes
  labels:
    app.kubernetes.io/part-of: nodesmith
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubeadm:get-nodes
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:bootstrappers:nodesmith
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodesmith:join-configuration
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: nodesmith
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  resourceNames:
  - kubeadm-config
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  resourceNames:
  - kubelet-config
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  resourceNames:
  - kube-proxy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodesmith:join-configuration
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: nodesmith
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodesmith:join-configuration
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:bootstrappers:nodesmith
{{- end }}
{{- if and $on.controlPlane }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodesmith:join-control-plane
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: nodesmith
rules:
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  resourceNames:
  - kubeadm-certs
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodesmith:join-control-plane
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: nodesmith
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodesmith:join-control-plane
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:bootstrappers:nodesmith:control-plane
{{- end }}
