"""Python work: the library's callables, and the handlers that settings name."""
