"""The stores. Import their functions from `turn_events` itself.

`writer`, `reader` and `editor` hold those functions, and `store` the types that they return. Each
asks `backends` for `sqlite` or `postgres`. An event that is being written goes from a `recording`
through the `group_commit` to that backend's `sink`. `jsonl` is the exchange form.
"""
