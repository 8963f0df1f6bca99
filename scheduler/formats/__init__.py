"""One module per file format, in or out."""
