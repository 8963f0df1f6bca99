"""The sender of load tests: processes that send what the dispatcher grants them."""
