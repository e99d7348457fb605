"""People compare replies without knowing whose they are.

`key` deals the replies, `page` shows them, `votes` reads what reviewers send back, and `tally`
counts it.
"""
