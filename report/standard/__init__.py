"""The standard report of a simulation study: its tables and its plots."""
