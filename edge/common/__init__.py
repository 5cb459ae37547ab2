"""General-purpose utilities, with no inspection logic."""
