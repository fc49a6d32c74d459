"""Images larger than memory: read them by window, and apply a predictor to overlapping tiles."""
