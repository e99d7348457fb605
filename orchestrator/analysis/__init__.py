"""What can be done with a recorded call."""
