"""Files for running loadsel. Not part of the installed package."""
