"""Division of an endless strip into overlapping bands and windows."""
