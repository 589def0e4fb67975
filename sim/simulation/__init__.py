"""An author's simulation study: ``simulate``, ``prereg summarise``, and the standard tables that both write."""
