"""Rabbet inside a FastAPI application that has its own sign-in.

cd examples && uvicorn fastapi_app:app      # prints a password for `ada` and one for `admin`
curl -c jar localhost:8000/login --json '{"name": "ada", "password": "…"}'
curl -b jar 'localhost:8000/agents/runs?wait=true' --json '{"program": "support", "input": "Hi"}'
"""

import secrets

from fastapi import Body, FastAPI, HTTPException, Request, Response
from support import support

from rabbet import dashboard
from rabbet.server import create_app

# These two stand in for your own tables of users and sessions.
passwords = {name: secrets.token_urlsafe(9) for name in ("ada", "admin")}
sessions: dict[str, str] = {}
print(f"Passwords: {passwords}")


def signed_in(request: Request) -> str | None:
    return sessions.get(request.cookies.get("session", ""))


agents = create_app([support], authenticate=signed_in, max_tokens=200_000)

app = FastAPI(lifespan=agents.lifespan)
app.mount("/agents", agents)
app.mount(
    "/admin", dashboard.create_app(authenticate=lambda request: signed_in(request) == "admin")
)


@app.post("/login")
def login(response: Response, name: str = Body(), password: str = Body()) -> None:
    if not (
        name in passwords and secrets.compare_digest(password.encode(), passwords[name].encode())
    ):
        raise HTTPException(401, "wrong name or password")
    sessions[session := secrets.token_urlsafe()] = name
    response.set_cookie("session", session, httponly=True, samesite="lax")
