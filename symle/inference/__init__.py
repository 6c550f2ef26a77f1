"""Everything after the estimate."""
