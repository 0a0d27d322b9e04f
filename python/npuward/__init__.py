"""The npuward trainer library."""
