"""How a signed cell, and an author's words, may reach a page."""
