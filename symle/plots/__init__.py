"""Drawing with matplotlib. What is drawn arrives as numbers."""
