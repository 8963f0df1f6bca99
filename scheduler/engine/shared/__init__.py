"""Limits that several instances share through Redis."""
