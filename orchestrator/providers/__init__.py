"""One module per service. Providers only translate."""
