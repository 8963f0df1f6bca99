"""How one attempt is made and judged."""
