"""`nodesmith rollout`: follows a policy's rollout, and sets the fields that steer it."""
