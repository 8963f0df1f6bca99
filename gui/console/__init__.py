"""The screen of one run."""

# Here, so that the menus can name them without waiting for pyqtgraph to be imported.
TABS = ("Jobs", "Timeline", "Failures", "Diagnosis", "Events")
