"""The parts of the form that sets a load test up."""
