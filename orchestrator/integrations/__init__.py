"""Pipecat, LiveKit and OpenTelemetry. Each is an extra, and nothing else imports it."""
