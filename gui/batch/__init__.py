"""Adding jobs."""
