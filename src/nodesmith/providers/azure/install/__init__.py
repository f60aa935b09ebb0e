"""Installing on Azure."""
