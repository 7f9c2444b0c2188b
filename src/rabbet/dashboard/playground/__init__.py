"""Starting runs from the dashboard: which programs are offered, their forms, and who runs them."""
