"""Live sources: the formats that are pushed to the daemon, and the services that it polls."""
