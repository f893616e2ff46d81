"""A build's settings."""
