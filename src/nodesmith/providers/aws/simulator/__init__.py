"""Simulates AWS for the sandbox, with moto."""
