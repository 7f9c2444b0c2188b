"""Writing a run's facts, and the tables that are updated in the same transaction."""
