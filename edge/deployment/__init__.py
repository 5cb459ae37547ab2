"""Installing model bundles, choosing one for each product, and switching between them."""
