# Trains a `cmac-fast`. docs/training.md explains the phases and every key.
architecture:
  depth: small
  rows: 9
  columns: 12
  predictor: embedding
  fine_channels: 32
  proposals: 32
  local_size: 5
  global_size: 12
  context_steps: 2
  dark_below: 0.7
views: 8
views_per_set: 4400
other_sets: 0.75
darkness: 0.15
tune_depth: true
transfer: {epochs: 8, learning_rate: 0.004}
detection: {epochs: 28, learning_rate: 0.003}
