"""Performing one visit: an agent's turn, a tool, a question, a script or git."""
