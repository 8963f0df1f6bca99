"""The screen of load tests."""
