"""Framing of the messages between a rank and its launcher (docs/rank-protocol.md)."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any

MESSAGE_BYTES_MAX = 4 * 1024 * 1024
_LENGTH = struct.Struct(">I")
_dumps = json.JSONEncoder(ensure_ascii=False).encode


def send(sock: socket.socket, message: dict[str, Any]) -> None:
    """Sends one message. Threads that share `sock` must take turns."""
    # A traceback can hold lone surrogates (from a file name), which are not valid JSON text.
    body = _dumps(message).encode(errors="replace")
    _check_length(len(body))
    sock.sendall(_LENGTH.pack(len(body)) + body, socket.MSG_NOSIGNAL)


def receive(sock: socket.socket) -> dict[str, Any] | None:
    """Waits for one message and reads nothing past it. Returns None once the peer has gone."""
    header = _read_exactly(sock, _LENGTH.size)
    if header is None:
        return None
    (length,) = _LENGTH.unpack(header)
    _check_length(length)
    body = _read_exactly(sock, length)
    if body is None:
        return None
    message = json.loads(body)
    if not isinstance(message, dict):
        raise ValueError(f"a message must be a JSON object, not {type(message).__name__}")
    return message


def _check_length(length: int) -> None:
    if length > MESSAGE_BYTES_MAX:
        raise ValueError(f"a message of {length} bytes is over the limit of {MESSAGE_BYTES_MAX}")


def _read_exactly(sock: socket.socket, length: int) -> bytes | None:
    data = bytearray()
    while len(data) < length:
        try:
            chunk = sock.recv(length - len(data))
        except ConnectionResetError:
            return None
        if not chunk:
            return None
        data += chunk
    return bytes(data)
