"""An audit: the verdict on a study and its pages, and the certificate that holds it."""
