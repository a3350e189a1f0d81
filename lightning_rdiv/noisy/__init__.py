"""Finding wrong labels, and training in spite of them."""
