"""Pictures of what was detected, as RGB arrays."""
