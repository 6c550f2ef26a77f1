"""Expressions over rows: reductions, signs, and algebra of bounded cost."""
