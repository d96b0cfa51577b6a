"""OWL-ViT on our own engines. It answers the prompts that the model has no class for."""
