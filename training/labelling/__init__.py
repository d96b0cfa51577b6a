"""From frames without labels to a training set, with a model's help."""
