"""The flow language: read, checked, walked and drawn, with no I/O of its own."""
