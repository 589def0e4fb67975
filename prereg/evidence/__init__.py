"""Signed records, seals, stamps and the beacon, and every rule of trust. Nothing here does any I/O."""
