"""Installing on VMware vSphere."""
