"""The statistics as commands, on a user's own files."""
