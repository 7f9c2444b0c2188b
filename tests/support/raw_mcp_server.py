"""A stdio MCP server on no SDK, so that it can break the rules. Its argument is its pages, as JSON.

The pages are by cursor, with `first` for none. A call prints its argument `line`, with the
request's id in place of `ID`.
"""

import json
import sys

pages = json.loads(sys.argv[1])
for request in map(json.loads, sys.stdin):
    if "id" not in request:
        continue
    method, params = request["method"], request.get("params") or {}
    reply = {"error": {"code": -32601, "message": "Unknown."}}
    if method == "tools/call":
        print(params["arguments"]["line"].replace("ID", str(request["id"])), flush=True)
        continue
    if method == "initialize":
        about = {"name": "raw", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        reply = {"result": {**hello, "serverInfo": about}}
    elif method == "tools/list" and (cursor := params.get("cursor", "first")) in pages:
        reply = {"result": pages[cursor]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
