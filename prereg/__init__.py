"""Signs a protocol and its code, runs only what was signed, and verifies the evidence."""
