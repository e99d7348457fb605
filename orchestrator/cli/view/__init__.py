"""The terminal viewer that `view` opens."""
