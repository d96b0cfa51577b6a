# The shipped `cmac-fast`. docs/training.md explains the phases and every key.
architecture:
  depth: small
  rows: 12
  columns: 16
  channels: 128
  bottleneck: 64
  dilations: [1, 2, 4]
  proposals: 32
  embedding: 32
  local_size: 5
  hidden: 128
  global_size: 12
  context_steps: 2
views: 8
views_per_set: 6400
other_sets: 0.75
transfer: {epochs: 8, learning_rate: 0.004}
detection: {epochs: 32, learning_rate: 0.003}
