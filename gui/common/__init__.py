"""What every screen uses: the theme, plots, fields, and dialogs that do not block."""
