"""Synthetic callers who ring a bot as Twilio would, and the services that the bot then uses."""
