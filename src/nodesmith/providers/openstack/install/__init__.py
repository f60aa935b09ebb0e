"""Installing on OpenStack."""
