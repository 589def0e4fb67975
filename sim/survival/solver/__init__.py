"""The compiled likelihood, and Newton's method on it."""
