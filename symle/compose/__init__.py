"""From models to the arguments of another: censoring, truncation, mixtures and regression."""
