"""Part of the back end."""
