"""A capacity plan as CSV, and as a folder of files."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from loadsel.capacity_plan import CapacityPlan


def plan_csv(plan: CapacityPlan) -> bytes:
    table, content = plan.table, io.BytesIO()
    columns = {
        # A spreadsheet would run a name that begins as a formula does.
        "pool": pc.replace_substring_regex(table["pool"], r"^(\s*[-=+@])", r"'\1"),
        "timestamp": pc.strftime(table["timestamp"].cast(pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ"),
        **{name: pc.round(table[name], 4) for name in ("lower", "median", "upper")},
        "servers": table["servers"],
    }
    pyarrow.csv.write_csv(pa.table(columns), content)
    return content.getvalue()


def write_plan(folder: Path, plan: CapacityPlan, report: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(plan.table, folder / "plan.parquet")
    (folder / "plan.csv").write_bytes(plan_csv(plan))
    (folder / "report.html").write_text(report, encoding="utf-8")
