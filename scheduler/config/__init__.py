"""Settings, secrets, and which of them apply to a job."""
