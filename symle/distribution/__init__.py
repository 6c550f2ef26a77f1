"""A density as a distribution: its support, mass, CDF, quantiles and draws."""
