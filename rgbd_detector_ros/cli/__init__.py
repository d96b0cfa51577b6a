"""The `rgbd-detector` command. Each module imports its heavy parts when it runs."""
