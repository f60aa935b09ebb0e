"""Holds what several controllers share: the caches, and the facts that they derive from them."""
