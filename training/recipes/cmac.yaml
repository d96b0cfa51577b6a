# Trains a `cmac`. docs/training.md explains the phases and every key.
architecture:
  predictor: embedding
  merged_share: 0.167
  merge_after: 3
  fine_channels: 32
  proposals: 96
  dark_below: 0.7
views: 10
other_sets: 0.75
darkness: 0.15
transfer: {epochs: 16}
detection: {epochs: 32}
