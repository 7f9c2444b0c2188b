"""What the chat protocols share: the turns of a chat, and a run as a chat shows it."""
