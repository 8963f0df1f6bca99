"""Icons, presets and templates. Read them with importlib.resources."""
