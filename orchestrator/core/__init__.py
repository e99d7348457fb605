"""The turn rules: a pure fold of inputs into state and decisions."""
