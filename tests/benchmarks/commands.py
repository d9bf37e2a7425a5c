"""Each command on a small and a large generated input, through the real command line."""

import json
import re
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from loadsel_daemon.cli import COMMANDS
from tests.benchmarks.costs import cost_of
from tests.benchmarks.processes import Server
from tests.benchmarks.recorded import as_typed, by_server, labelled, long, trace, write
from tests.support import LOADSEL, Daemon, eventually

PLAIN_CONVERSION = (
    "import sys, pyarrow.csv, pyarrow.parquet as pq;"
    "pq.write_table(pyarrow.csv.read_csv(sys.argv[1]), sys.argv[2], compression='zstd')"
)


def show(name, *costs):
    print(
        f"{name:58}" + "".join(f"{seconds:9.2f}{mebibytes:6.0f}" for seconds, mebibytes in costs), flush=True
    )


def loadsel(*arguments):
    return cost_of(*LOADSEL, *arguments)


def helps():
    loadsel("--help")  # compiles the modules
    for command in ([], *([name] for name in COMMANDS)):
        show(" ".join(["loadsel", *command, "--help"]), loadsel(*command, "--help"))


def converts(folder):
    print("convert: 10 servers for 2 days, and 200 for 7; 5 metrics")
    traces, out = (trace(10, 2), trace(200, 7)), folder / "out.parquet"
    for name, layout, suffix in [
        ("Parquet", None, "parquet"),
        ("Parquet, long", long, "parquet"),
        ("JSON Lines", None, "jsonl"),
        ("CSV, long", long, "csv"),
        ("CSV, a column for each server", by_server, "csv"),
        ("CSV, with local dates and units", as_typed, "csv"),
        ("CSV", None, "csv"),
    ]:
        files = [write(layout(t) if layout else t, folder / f"{len(t)}.{suffix}") for t in traces]
        show(f"  {name}", *(loadsel("convert", file, out) for file in files))
    show(
        "  The same CSV by pyarrow alone",
        *(cost_of(sys.executable, "-c", PLAIN_CONVERSION, f, out) for f in files),
    )


def replays(folder):
    def replay(rows, *flags):
        file = write(rows, folder / "trace.parquet")
        return loadsel("replay", file, "--capacity", 500, "--out", folder / "out", *flags)

    traces = trace(10, 1), trace(200, 2, pools=4)
    show("replay: 10 servers for a day, and 200 for 2", *map(replay, traces))
    show("  with --moves --simulate", *(replay(rows, "--moves", "--simulate") for rows in traces))


def selects(folder):
    def select(table, *flags):
        return loadsel("select", write(table, folder / "table.csv"), "--target", "label", *flags)

    small = labelled(200, 20, classes=2)
    show("select: 200 x 20, and 100 x 20,000", select(small), select(labelled(100, 20_000, classes=2)))
    show("  a quantity: 200 x 20, and 200,000 x 50", select(labelled(200, 20)), select(labelled(200_000, 50)))


def checks(folder):
    class Pages(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    class Exporters(ThreadingHTTPServer):
        request_queue_size = 1024

    (folder / "metrics").write_text("players 5\n" + "".join(f"signal_{n} {n}\n" for n in range(29)))
    with Exporters(("127.0.0.1", 0), partial(Pages, directory=folder)) as exporters:
        threading.Thread(target=exporters.serve_forever, daemon=True).start()

        def check(servers):
            targets = [f"server-{n}=127.0.0.1:{exporters.server_port}" for n in range(servers)]
            (folder / "check.toml").write_text(f"scrape = {json.dumps(targets)}")
            return loadsel("check", "--config", folder / "check.toml")

        show("check: 10 and 1,000 exporters of 30 metrics", check(10), check(1000))
        exporters.shutdown()


def demo(folder):
    daemon = Daemon(["demo"], folder)
    try:
        eventually(lambda: "Simulated pool" in daemon.log)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())
        seconds = Server(daemon.process, None).cpu_seconds()
        show("demo, to its first advice, less a refit still running", (seconds, int(peak[1]) / 1024))
    finally:
        daemon.stop()


def validates(folder):
    def validate(samples, genes):
        write(labelled(samples, genes, classes=2), folder / "sets" / "made.parquet")
        return loadsel(
            "validate", "--data", folder / "sets", "--out", folder / "out", "--repeats=1", "--seeds=2"
        )

    validate(20, 20)  # compiles the selectors
    show("validate: a set of 30 x 100, and one of 60 x 1,000", validate(30, 100), validate(60, 1000))


def main():
    print(f"{'':58}{'small':>15}{'large':>15}\n{'':58}" + f"{'CPU s':>9}{'MiB':>6}" * 2)
    helps()
    with tempfile.TemporaryDirectory() as folder:
        for part in (converts, replays, selects, checks, demo, validates):
            part(Path(folder))


if __name__ == "__main__":
    main()
