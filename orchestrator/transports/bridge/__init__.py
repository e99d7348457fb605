"""Lets an OpenAI client, such as Tencent Conversational AI, use a gated agent as its LLM."""
