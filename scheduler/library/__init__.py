"""The dispatcher as a Python library. `sluiceway` re-exports what is public."""
