"""From expressions to stable scalar and array code, with derivatives."""
