"""The parts that keep a call's ASR running. `runtime.recognizer` puts them together."""
