"""The benchmark. `docs/internals/speed.md` gives its figures and its method.

To add a section, write a module in `sections` whose `measure` yields rows, and list it in
`__main__`. To add a framework, write a module in `peers` with a `host`, as `null.py` has, and list
it in `PACKAGES` and `FRAMEWORKS`.
"""
