"""What both stores are given to append."""

BATCH = 1000
TOKEN = " hello"
