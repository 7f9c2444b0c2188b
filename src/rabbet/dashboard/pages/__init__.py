"""One module for each part of the site: its routes, and what its templates are given."""
