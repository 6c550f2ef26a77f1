"""Choosing between formulas and Newton for a model and its data."""
