"""One module per framework. Each has a `host`, and imports no more than a bot on it needs."""
