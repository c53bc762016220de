"""Finding the items nearest to others, by vectors and by words."""
