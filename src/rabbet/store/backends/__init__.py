"""The two databases, SQLite and PostgreSQL, and the threads and locks around them."""
