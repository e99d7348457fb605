"""A virtual clock and simulated providers, for testing bots without a key."""
