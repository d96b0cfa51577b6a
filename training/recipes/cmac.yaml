# Trains `cmac`. docs/training.md explains the phases and every key.
architecture:
  predictor: embedding
  merged_share: 0.333
  fine_channels: 32
  proposals: 96
views: 10
views_per_set: 2400
min_views: 1
mosaic_below: 320
other_sets: 3
darkness: 0.15
transfer: {epochs: 16}
detection: {epochs: 32}
