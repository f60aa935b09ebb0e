"""Gives each MachineAutoscaler's bounds to its MachineSet."""
