"""Reading the store: lists of runs, the trace of one run, and the overview."""
