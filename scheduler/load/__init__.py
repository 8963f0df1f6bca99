"""Load profiles and experiments."""
