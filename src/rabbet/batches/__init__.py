"""Running a program on each row of a table. `batch.py` is the place to start."""
