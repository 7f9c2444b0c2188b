"""What the commands print: results, progress, traces and reports."""
