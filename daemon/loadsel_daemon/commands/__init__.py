"""One module for each command, with its help as the docstring, and a `command`."""
