"""A plain chat, to serve: rabbet serve examples/chat.py:chat"""

from rabbet import Agent, Compact, Settings

chat = Agent(
    "chat", "Answer briefly.", compact=Compact(above=4000), settings=Settings(temperature=0)
)
