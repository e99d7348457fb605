"""A recorded call laid out to be read: what `show`, its page and `view` draw from."""
