"""Compute Engine, Google's token services and resource-manager tags, as far as Machines need them."""
