"""Files as people save them: their text, numbers, times and layouts."""
