"""The side that launches a run on Temporal, follows it and answers its questions."""
