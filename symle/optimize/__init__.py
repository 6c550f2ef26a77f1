"""Finding and verifying a maximum numerically."""
