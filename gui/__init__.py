"""The window: it shows snapshots and calls the dispatcher, and decides nothing."""
