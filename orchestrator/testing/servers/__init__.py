"""What the simulated services listen with: HTTP, WebSockets and connections in memory."""
