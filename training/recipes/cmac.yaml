# The shipped `cmac`. docs/training.md explains the phases and every key.
views: 10
colour: {epochs: 24, learning_rate: 0.002}
transfer: {epochs: 10, learning_rate: 0.002}
joint: {epochs: 6, learning_rate: 0.0004}
