"""The program: command line, HTTP, schedule and worker process."""
