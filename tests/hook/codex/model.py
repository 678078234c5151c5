"""Runs a client beside a scripted stand-in for its model, which speaks the Responses API on loopback.

The user's message is the tool call to make, as JSON. The stand-in makes it, and then says what it got back.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8080


def next_item(conversation):
    told = []
    for item in reversed(conversation):
        if item["type"] == "function_call":
            text = "\n".join(reversed(told))
            return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        parts = item.get("output") or item.get("content") or ""
        told.append(parts if isinstance(parts, str) else "\n".join(part.get("text", "") for part in parts))
        if item.get("role") == "user" and told[-1].startswith('{"name"'):
            break
    wanted = json.loads(told[-1])
    id = f"call_{os.urandom(4).hex()}"
    return wanted | {"type": "function_call", "call_id": id, "arguments": json.dumps(wanted["arguments"])}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in (
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": next_item(request["input"])},
            {"type": "response.completed", "response": {"id": "response"}},
        ):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This runs only in a network namespace that has nothing but loopback.")
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", PORT), Model).serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[1:]))
