"""The side that performs the visits of runs on Temporal."""
