"""Tools: `calls` answers each call once, `actions` guards side effects, `consent` judges a yes."""
