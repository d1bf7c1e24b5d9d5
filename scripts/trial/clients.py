"""Just enough of the servers' protocols."""

import socket
import struct

from compat.traces import require


def receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        part = connection.recv(size - len(data))
        require(part, "the server closed the connection")
        data += part
    return data


def resp(connection: socket.socket, *words: str) -> None:
    """Sends a redis command, and reads a reply that is a line or a string without line breaks."""
    command = "".join([f"*{len(words)}\r\n", *(f"${len(it)}\r\n{it}\r\n" for it in words)])
    connection.sendall(command.encode())
    reply = receive(connection, 1)
    while reply.count(b"\r\n") < 1 + reply.startswith(b"$"):
        reply += receive(connection, 1)
    require(not reply.startswith(b"-"), f"{words[0]} failed: {reply!r}")


def mqtt_text(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode()


def mqtt(connection: socket.socket, kind: int, body: bytes) -> None:
    """Sends an MQTT 3.1.1 packet of under 16 KiB, and reads its acknowledgement."""
    high, low = divmod(len(body), 128)
    connection.sendall(bytes([kind, low | 128, high] if high else [kind, low]) + body)
    receive(connection, receive(connection, 2)[1])


def mqtt_connect(connection: socket.socket, client: str, *, lasting: bool) -> None:
    flags = b"\x00" if lasting else b"\x02"
    mqtt(connection, 0x10, mqtt_text("MQTT") + b"\x04" + flags + b"\0\0" + mqtt_text(client))


def mqtt_subscribe(connection: socket.socket, topic: str) -> None:
    mqtt(connection, 0x82, b"\0\1" + mqtt_text(topic) + b"\1")


def mqtt_publish(connection: socket.socket, topic: str, payload: bytes) -> None:
    mqtt(connection, 0x32, mqtt_text(topic) + b"\0\1" + payload)
