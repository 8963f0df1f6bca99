"""The report of load tests. It lays their records out, and works out no figure of its own."""
