"""What every report is made of: text, tables and plots, as HTML that needs no script."""
