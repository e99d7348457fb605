"""What a call comes to, folded from its stored events: turns, words and heard-only history."""
