"""The run file: one SQLite database."""
