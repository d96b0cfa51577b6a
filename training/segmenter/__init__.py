"""Training of the mask network that all models share."""
