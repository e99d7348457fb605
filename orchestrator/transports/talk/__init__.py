"""Calls over a WebSocket: the browser's page, and what it shares with Twilio. Needs `talk`."""
