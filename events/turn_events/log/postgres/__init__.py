"""A log in PostgreSQL. It needs the `postgres` extra."""
