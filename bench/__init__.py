"""The benchmark. `docs/internals/speed.md` gives its method."""
