"""What every kind of run shares: its session, its journal, its tool calls and its waits."""
