"""Voice activity detection: when the user speaks, known before the ASR has any words."""
