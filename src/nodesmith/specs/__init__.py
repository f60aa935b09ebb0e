"""Reads, checks and compares providerSpecs. Nothing here imports an SDK."""
