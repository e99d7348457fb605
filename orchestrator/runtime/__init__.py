"""What runs a call: the session, its dispatcher and its ports."""
