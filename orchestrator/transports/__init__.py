"""Where audio and requests come from and go to."""
