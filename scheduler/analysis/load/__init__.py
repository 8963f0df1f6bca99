"""The one computation behind the figures of a load test, wherever they are shown."""
