"""The log of a call: event types, their stored forms and the stores."""
