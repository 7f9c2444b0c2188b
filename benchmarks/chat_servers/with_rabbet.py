"""The agents for `rabbet serve`."""

from rabbet import Agent

burst = Agent("burst", model="openai-chat/tokens-50")
paced = Agent("paced", model="openai-chat/tokens-50-gap-5")
slow = Agent("slow", model="openai-chat/tokens-20-gap-1500")
