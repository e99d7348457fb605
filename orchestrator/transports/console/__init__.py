"""The computer's own microphone and speaker, through PortAudio."""
