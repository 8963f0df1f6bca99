"""Commands, with all the processes that they start."""
