"""The running daemon as every transport sees it: one status snapshot and one command service."""
