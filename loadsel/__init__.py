"""The library: data and a time go in, values come out. It has no socket, clock or event loop."""
