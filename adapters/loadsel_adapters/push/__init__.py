"""The formats that senders push to the daemon."""
