"""Pydantic AI's Vercel adapter on FastAPI, as its guide sets it up. It stores nothing."""

import socket

import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic_ai import Agent
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

agents = {"burst": Agent("openai-chat:tokens-50"), "paced": Agent("openai-chat:tokens-50-gap-5")}
app = FastAPI()


@app.post("/vercel/{name}")
async def chat(name: str, request: Request) -> Response:
    return await VercelAIAdapter.dispatch_request(request, agent=agents[name])


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
