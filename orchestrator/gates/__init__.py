"""Gates: what an agent or a model must show before it may talk to a user."""
