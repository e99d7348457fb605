"""The turn layer for voice bots."""
