"""The two databases, SQLite and PostgreSQL, and the thread that uses their connections."""
