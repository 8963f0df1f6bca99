"""Looking into a reply of any size, for the senders of requests and of commands alike."""
