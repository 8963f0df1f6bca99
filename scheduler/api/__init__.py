"""All that the window and the terminal may know of a run: `Control`, and what passes through it."""
