"""`/openapi.json`: the routes under `/runs`, with each program's input and output types."""

from importlib.metadata import version
from typing import Any, get_args

from starlette.requests import Request
from starlette.responses import Response

from rabbet.agent import Agent
from rabbet.durable.facts import Status
from rabbet.models import portable_name
from rabbet.runtime.loading import Program, types_of
from rabbet.server.auth import Caller
from rabbet.server.bodies import json_response
from rabbet.server.service import Service
from rabbet.values import json_schema
from rabbet.values.files import input_schema

Schema = dict[str, Any]

_TEXT = {"type": "string"}
_WAIT = {
    "name": "wait",
    "in": "query",
    "description": "Respond only once the run has ended or waits.",
    "schema": {"type": "boolean"},
}
_ID = {"name": "run", "in": "path", "required": True, "schema": _TEXT}
_LAST_EVENT = {"name": "Last-Event-ID", "in": "header", "schema": _TEXT}
_PARTIAL = {"name": "partial", "in": "query", "schema": {"type": "boolean"}}


async def describe(request: Request, service: Service, caller: Caller) -> Response:
    programs = {portable_name(name): program for name, program in service.programs.items()}
    schemas: dict[str, Schema] = {"Run": _run([_ref(f"{name}Output") for name in programs])}
    for name, program in programs.items():
        takes, gives = types_of(program)
        input, output = input_schema(takes) if takes else {}, json_schema(gives) if gives else {}
        request_schema = _new_run(program, _ref(f"{name}Input"))
        schemas |= {f"{name}Input": input, f"{name}Output": output, f"{name}Run": request_schema}
    components: Schema = {"schemas": schemas}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Rabbet", "version": version("rabbet")},
        "servers": [{"url": request.scope.get("root_path") or "/"}],
        "paths": _paths({"oneOf": [_ref(f"{name}Run") for name in programs]}),
        "components": components,
    }
    if service.rules.has_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return json_response(document)


def _paths(new_run: Schema) -> Schema:
    run = _content(_ref("Run"))
    now = {"200": {"description": "The run.", **run}}
    later = now | {"202": {"description": "The run, which goes on.", **run}}
    stream = {"200": {"description": "Its chunks.", "content": {"text/event-stream": {}}}}
    answer = _object(
        {"value": {"type": ["string", "boolean"]}, "visit": _TEXT, "reason": _TEXT, "result": {}},
        "value",
    )
    return {
        "/runs": {"post": _operation("startRun", [_WAIT], later, new_run)},
        "/runs/{run}": {"get": _operation("getRun", [_ID], now)},
        "/runs/{run}/events": {
            "get": _operation("followRun", [_ID, _LAST_EVENT, _PARTIAL], stream)
        },
        "/runs/{run}/answer": {"post": _operation("answerRun", [_ID, _WAIT], later, answer)},
        "/runs/{run}/stop": {"post": _operation("stopRun", [_ID], now)},
        "/runs/{run}/resume": {"post": _operation("resumeRun", [_ID, _WAIT], later)},
    }


def _operation(
    name: str, parameters: list[Any], responses: Schema, body: Schema | None = None
) -> Schema:
    error = _object({"error": _object({"message": _TEXT, "type": _TEXT})})
    refusal = {"default": {"description": "The request was refused.", **_content(error)}}
    operation = {"operationId": name, "parameters": parameters, "responses": responses | refusal}
    return operation | ({"requestBody": {"required": True, **_content(body)}} if body else {})


def _new_run(program: Program, input: Schema) -> Schema:
    fields = {
        "program": {"const": program.name},
        "input": input,
        "run": _TEXT,
        "tags": {"type": "object", "additionalProperties": _TEXT},
        **({"conversation": _TEXT} if isinstance(program, Agent) else {}),
    }
    about = {"description": program.description or program.name, "additionalProperties": False}
    return _object(fields, "program", "input") | about


def _run(outputs: list[Schema]) -> Schema:
    count = {"type": "integer"}
    wait = {"id": _TEXT, "visit": _TEXT, "kind": _TEXT, "question": _TEXT, "tool": _TEXT}
    fields = {
        "run": _TEXT,
        "ok": {"type": "boolean"},
        "status": {"enum": get_args(Status)},
        "output": {"anyOf": outputs},
        "error": _object({"kind": _TEXT, "message": _TEXT}),
        "path": _TEXT,
        "waiting": {"type": "array", "items": _object({**wait, "args": {}}, "id", "kind")},
        "tokens": _object({"prompt": count, "completion": count, "total": count}),
        "cost": {"type": ["number", "null"]},
    }
    return _object(fields, "run", "ok", "status", "tokens", "cost")


def _object(fields: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": fields, "required": required}


def _content(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
