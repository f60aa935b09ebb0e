"""Prepares MachineSets for the cluster autoscaler, and deploys it."""
