"""The mask network that all models share. It is prompted with boxes, and classes if known."""
