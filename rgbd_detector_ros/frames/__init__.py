"""Cameras and frames. Units, encodings and byte order end here."""
