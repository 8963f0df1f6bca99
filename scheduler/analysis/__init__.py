"""Working things out from rows and arrays: the diagnosis, the forecast and the report."""
