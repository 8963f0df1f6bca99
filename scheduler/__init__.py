"""Everything that works without a screen. Private: programs import `sluiceway`."""

__version__ = "0.1.0"
