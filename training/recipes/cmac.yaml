# The shipped `cmac`. docs/training.md explains the phases and every key.
views: 10
transfer: {epochs: 12, learning_rate: 0.002}
detection: {epochs: 24, learning_rate: 0.002}
