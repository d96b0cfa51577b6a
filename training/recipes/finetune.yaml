# New classes for a trained model. docs/training.md explains every key.
base: cmac
views: 8
views_per_set: 720
darkness: 0.04
detection: {epochs: 4, steps: 400}
