"""The plain data that every layer shares: jobs, settings, results, errors and masking."""
