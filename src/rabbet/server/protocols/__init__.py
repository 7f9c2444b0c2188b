"""One module for each protocol that clients speak."""
