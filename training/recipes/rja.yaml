# Trains a `rja`. docs/training.md explains the phases and every key.
architecture:
  network: rja
  depth: null
  predictor: embedding
  merged_share: 0.167
  merge_after: 3
  fine_channels: 32
  proposals: 96
views: 10
detection: {epochs: 12}
