"""OpenAI, and the servers that speak its protocols. Each provider has a module of its own."""
