"""Running a trained network: weights files, engines and the Detector."""
