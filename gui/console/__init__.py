"""The screen of a run: limits, plots, jobs, timeline, failures and diagnosis."""
