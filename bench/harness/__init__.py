"""The workload of calls. It also runs in the peers' venvs, so it uses only the standard library."""
