"""Lets an OpenAI client, such as Tencent Conversational AI, use a gated agent as its LLM."""

from orchestrator.runtime.extras import need_extra

need_extra("bridge", "The bridge", "starlette", "uvicorn")
