"""What changed in a study after it was first registered, computed from its earlier protocols, files and tables."""
