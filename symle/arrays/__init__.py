"""Models in vectors and matrices, of any dimension."""
