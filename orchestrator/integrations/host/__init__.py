"""What the recorders share: another framework's call, written down in our events."""
