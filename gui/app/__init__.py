"""Start-up, the event loop, the main window with its commands, and the desktop."""
