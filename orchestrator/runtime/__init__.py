"""What runs a live call: the session, its dispatcher and its ports."""
