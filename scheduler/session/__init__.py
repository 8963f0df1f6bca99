"""One run: an engine with its run file, and what carries out commands and queries on it."""
