"""The Load Test view."""
