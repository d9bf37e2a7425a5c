"""The formats of the files in a state folder."""
