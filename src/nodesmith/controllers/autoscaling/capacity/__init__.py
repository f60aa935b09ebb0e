"""Keeps the scale-from-zero annotations of every MachineSet current."""
