# Trains a `rja-fast`. docs/training.md explains the phases and every key.
architecture:
  network: rja
  depth: null
  rows: 9
  columns: 12
  predictor: embedding
  fine_channels: 32
  proposals: 32
  local_size: 5
views: 8
views_per_set: 4400
detection: {epochs: 12, learning_rate: 0.003}
