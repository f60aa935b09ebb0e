"""What destroy finds, one module for each way of finding it."""
