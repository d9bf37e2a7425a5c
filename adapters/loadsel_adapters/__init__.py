"""Outside formats, files and services, to and from the types of the library."""
