"""What keeps the removal of nodesmith, or of its namespace, from deleting Machines or leaking their instances."""
