"""Installing on Google Cloud."""
