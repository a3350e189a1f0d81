"""Users' trained models. They only predict, and get the cells as given."""
