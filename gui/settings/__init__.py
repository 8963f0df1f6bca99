"""The settings and keys of a run."""
