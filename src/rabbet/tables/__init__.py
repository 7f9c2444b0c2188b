"""Reads CSV and JSON Lines as people and spreadsheets write them, for evals and for batches."""
