"""The services that the daemon polls."""
