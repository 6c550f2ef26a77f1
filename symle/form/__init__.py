"""The log-likelihood as coefficients times reductions over rows."""
