"""The steps of a batch that make its recipe: the work, the columns and the limits."""
