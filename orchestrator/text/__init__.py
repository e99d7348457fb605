"""Everything that reads words. Pure; the core sees only its verdicts and lengths."""
