"""How much changed, where, and what to keep in mind. None of it affects a p-value."""
