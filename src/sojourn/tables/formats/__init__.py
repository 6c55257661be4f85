"""Each kind of file, opened with the library made for it."""
