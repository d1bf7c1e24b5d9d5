"""Programs in C. Each function's comment gives the cause, as the program's source has it."""

import json
import subprocess
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from compat.traces import TIMEOUT
from trial.clients import mqtt_connect, mqtt_publish, mqtt_subscribe, resp
from trial.session import LOOPBACK, Session, numbers, steps
from trial.sources import conda, debian_source, tool
from trial.verdict import Trial


def store(name: str, session: Session) -> list[str | Path]:
    return [tool(name), "--bind", LOOPBACK, "--port", str(session.port), "--save", ""]


def redis(session: Session) -> None:
    """Loaded scripts are never evicted. `luaCreateFunction` compiles each with the vendored Lua,
    and keeps it in the registry of the state `lctx.lua`. These scripts grow when compiled."""
    functions = "f=function()end " * 40
    with session.attached(*store("redis-server", session)), session.connect() as client:
        for number in numbers(400):
            resp(client, "SCRIPT", "LOAD", f"{functions} return {number}")


def valkey(session: Session) -> None:
    """A subscriber reads nothing. `_addReplyPayloadToList` adds its messages, in blocks of 16 KiB,
    to the list `reply` of its `client`."""
    unlimited = ["--client-output-buffer-limit", "pubsub 0 0 0"]
    # The clients outlive the server.
    with ExitStack() as clients, session.serving(*store("valkey-server", session), *unlimited):
        subscriber, publisher = (clients.enter_context(session.connect()) for _ in range(2))
        resp(subscriber, "SUBSCRIBE", "news")
        for _ in numbers(6000):
            resp(publisher, "PUBLISH", "news", "n" * 4000)


def mosquitto(session: Session) -> None:
    """A subscriber with a lasting session has gone. `handle__publish` allocates each payload, and
    the message waits in that client's `msgs_out.queued`. `db.msg_store` only lists all messages."""
    build = "make -C src mosquitto WITH_TLS=no WITH_TLS_PSK=no WITH_CJSON=no CFLAGS='-g -O1'"
    program = debian_source("mosquitto", build) / "src/mosquitto"
    settings = f"listener {session.port} {LOOPBACK}\nallow_anonymous true\nmax_queued_messages 0\n"
    session.write("broker.conf", settings + "log_dest stdout\n")
    with session.serving(program, "-c", "broker.conf"), session.connect() as publisher:
        with session.connect() as subscriber:
            mqtt_connect(subscriber, "away", lasting=True)
            mqtt_subscribe(subscriber, "readings")
        mqtt_connect(publisher, "sensor", lasting=False)
        for _ in numbers(3000):
            mqtt_publish(publisher, "readings", b"r" * 2000)


def tmux(session: Session) -> None:
    """A pane scrolls under a high `history-limit`. `grid_expand_line` allocates each line's cells.
    The pane is in `all_window_panes`, and so in a window of `windows` and of one of `sessions`."""
    command = [str(conda("tmux=3.6a") / "bin/tmux"), "-S", "socket", "-f", "tmux.conf"]
    session.write("tmux.conf", "set -g history-limit 1000000\n")
    session.write("page.txt", f"{'x' * 79}\n" * 500)

    def send(*words: str) -> None:
        subprocess.check_call(
            [*command, *words], cwd=session.folder, env=session.variables, timeout=TIMEOUT
        )

    with session.serving(*command, "-D", ready=(session.folder / "socket").exists):
        send("new-session", "-d", "while read -r _; do cat page.txt; done")
        for _ in steps():
            send("send-keys", "Enter")


def jq(session: Session) -> None:
    """`--slurp` keeps all input. The parser makes each string in `found_string`, which is inlined
    into `scan` and `jv_parser_next`. The array is in `input_state`, a local of `main`."""
    records = (json.dumps(f"{number} {'t' * 500}") + "\n" for number in numbers(10000))
    session.run(conda("jq=1.8.2") / "bin/jq", "--slurp", "length", text=records)


def sqlite(session: Session) -> None:
    """Rows go into a database in memory, which never evicts a page. `pcache1FetchStage2` has
    `pcache1AllocPage` and `pcache1Alloc` make each. The connection is the shell's `globalDb`."""
    inserts = ("insert into rows values (zeroblob(3000));\n" for _ in numbers(2000))
    script = chain(["create table rows (data);\n"], inserts)
    session.run(conda("sqlite=3.53.4") / "bin/sqlite3", ":memory:", text=script)


def nginx(session: Session) -> None:
    """Clients begin a request and never finish it. `ngx_http_alloc_request` makes a pool of 4 KiB
    for each. The request is the `data` of one of the `connections` of `ngx_cycle`, which
    nginx destroys before it exits."""
    program = conda("nginx=1.31.1") / "sbin/nginx"
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    folders = "".join(f"{kind}_temp_path {kind}; " for kind in kinds)
    settings = f"""daemon off; master_process off; pid nginx.pid; error_log errors.log;
        user nobody nogroup; events {{ worker_connections 1000; }}
        http {{ access_log off; {folders} server {{ listen {LOOPBACK}:{session.port}; }} }}"""
    session.write("nginx.conf", settings)
    options = ["-p", str(session.folder), "-c", "nginx.conf", "-e", "errors.log"]
    with ExitStack() as clients, session.serving(program, *options):
        for _ in numbers(800):
            clients.enter_context(session.connect()).sendall(b"GET / HTTP/1.1\r\n")


TRIALS = [
    Trial("redis", redis, r"luaCreateFunction \S*eval\.c:\d+ via luaL_loadbuffer", r"^lctx\.lua\b"),
    Trial(
        "valkey",
        valkey,
        r"_addReplyPayloadToList \S*networking\.c:",
        r"client\.reply\b",
    ),
    Trial(
        "mosquitto",
        mosquitto,
        r"handle__publish \S*handle_publish\.c:23\d",
        "msgs_out.queued",
    ),
    Trial("tmux", tmux, r"grid_expand_line\b", r"^(all_window_panes|windows|sessions)\b"),
    Trial("jq", jq, r"(found_string|scan|jv_parser_next)\b", r"^[^>]*\bmain\b"),
    Trial(
        "sqlite",
        sqlite,
        r"pcache1(FetchStage2|AllocPage|Alloc)\b",
        r"^globalDb\b",
    ),
    Trial(
        "nginx",
        nginx,
        r"ngx_http_alloc_request\b",
        r"^ngx_cycle\b",
        slow=True,
    ),
]
