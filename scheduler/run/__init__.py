"""A run: the dispatcher with its run file, as the window and the terminal use it."""
