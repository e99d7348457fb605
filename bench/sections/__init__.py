"""One module per section. Each has a `measure`, and is listed in `bench.__main__`."""
