"""Formulas, conditions and ranges as people type them. Text is never run as code."""
