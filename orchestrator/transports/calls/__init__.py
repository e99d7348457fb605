"""What a call over a WebSocket needs, whether it comes from the page or from Twilio."""
