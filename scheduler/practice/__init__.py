"""The built-in practice server, and the demo that uses it."""
