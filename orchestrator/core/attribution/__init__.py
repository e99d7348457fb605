"""Whose output is this? `interface` asks, and the provider's traits choose who answers.

`by_request` is for output that names its request: a cascade's, and OpenAI Realtime's. `by_timing`,
with `settling` and `transcripts`, is for output that does not, such as Gemini Live's. Nothing else
depends on how those three work.
"""
