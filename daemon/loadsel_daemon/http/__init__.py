"""The HTTP interface. `app` puts it together."""
