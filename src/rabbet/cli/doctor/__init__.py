"""The checks of `rabbet doctor`, and its report."""
