"""Series, percentiles, diagnosis, forecast and report."""
