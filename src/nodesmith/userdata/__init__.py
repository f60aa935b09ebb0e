"""Supplies the values that fill the placeholders in a Machine's user data."""
