"""Each kind of work has a sender, which makes one attempt at it."""
