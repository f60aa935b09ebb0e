"""Deploys Kubernetes' cluster autoscaler, as the ClusterAutoscaler asks."""
