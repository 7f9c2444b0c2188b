"""A seeded simulation of durable runs. CONTRIBUTING.md says how to run it, and how it works."""
