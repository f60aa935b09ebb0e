# Two workers on the toy cloud. Once it is installed, try `nodesmith sandbox examples/toy-cloud/machineset.yaml`.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: demo-worker-north
  namespace: openshift-machine-api
spec:
  replicas: 2
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: demo
      machine.openshift.io/cluster-api-machineset: demo-worker-north
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: demo-worker-north
        machine.openshift.io/cluster-api-machine-role: worker
    spec:
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1beta1
          kind: ToyMachineProviderSpec
          size: small
          image: linux
          zone: north
          credentialsSecret:
            name: toy-credentials
          userDataSecret:
            name: worker-user-data
