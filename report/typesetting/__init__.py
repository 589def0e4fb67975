"""Tables, captions and pages, and the PDF that holds them."""
