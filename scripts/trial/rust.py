"""Programs in Rust. Each function's comment gives the cause, as the program's source has it."""

from contextlib import closing
from http.client import HTTPConnection

from compat.traces import TIMEOUT
from trial.clients import resp
from trial.session import LOOPBACK, Session, numbers
from trial.sources import conda, crate, tool
from trial.verdict import Trial


def meilisearch(session: Session) -> None:
    """The metrics have a label for each path that is asked for. `RouteMetricsMiddleware::call`
    makes a histogram for each, in the static `MEILISEARCH_HTTP_RESPONSE_TIME_SECONDS`."""
    options = ["--no-analytics", "--experimental-enable-metrics", "--log-level=OFF"]
    with (
        session.serving(tool("meilisearch"), *options, f"--http-addr={LOOPBACK}:{session.port}"),
        closing(HTTPConnection(LOOPBACK, session.port, TIMEOUT)) as client,
    ):
        for number in numbers(3000):
            client.request("GET", f"/indexes/shop-{number}")
            client.getresponse().read()


def xsv(session: Session) -> None:
    """`frequency` counts a column whose values all differ. `trim` makes the copy of each that is
    kept, as a key in `tabs`, a local of `Args::ftables`."""
    rows = (f"{number}{'k' * 500}\n" for number in numbers(10000))
    session.run(conda("xsv=0.13.0", "--no-deps") / "bin/xsv", "frequency", text=rows)


def mini_redis(session: Session) -> None:
    """Keys are set and never expire. `Frame::parse` copies each value out of the connection's
    buffer, and it stays as the `data` of an `Entry` in `State.entries`."""
    program = crate("mini-redis@0.4.1", "mini-redis-server", "--debug")
    with session.serving(program, "--port", str(session.port)), session.connect() as client:
        for number in numbers(2000):
            resp(client, "SET", f"key{number}", "v" * 2000)


def runiq(session: Session) -> None:
    """All lines differ. `SimpleFilter::detect` copies each into its set `inner`. That filter is
    behind the `Box<dyn Filter>` named `filter`, a local of `run`."""
    lines = (f"{number}{'u' * 500}\n" for number in numbers(10000))
    session.run(crate("runiq@2.1.0", "runiq", "--debug"), "--filter=simple", "-", text=lines)


TRIALS = [
    Trial(
        "meilisearch",
        meilisearch,
        r"\S*RouteMetricsMiddleware.*::call\b.* via .*(with_label_values|get_metric|get_or_create)",
        "RESPONSE_TIME_SECONDS",
        fault="the middleware is inlined into a dependency's, and no debug info says so",
    ),
    Trial(
        "xsv",
        xsv,
        r"xsv::cmd::frequency::trim \S*frequency\.rs:",
        r"\btabs\b",
    ),
    Trial(
        "mini-redis",
        mini_redis,
        r"\S*Frame::parse \S*frame\.rs:148 via .*copy_from_slice",
        r"entries\b.*Entry\.data",
        slow=True,
    ),
    Trial(
        "runiq",
        runiq,
        r".*SimpleFilter.*::detect \S*filters\.rs:43",
        r"\bfilter\b.*\binner\b",
        slow=True,
    ),
]
