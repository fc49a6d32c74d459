"""Time every public function and method beside its fastest peer, in one run.

By default it runs small sizes, and writes speed_small.*. With --full it adds large sizes,
validation, objects, whole commands, compiling and memory, and writes speed.*. The `peers` extra
adds the quaternion packages.
"""

import tempfile
from pathlib import Path

import pandas as pd

from experiments.common.options import create_parser
from experiments.common.reports import save_csv
from experiments.speed import cases, processes, report, scaling
from experiments.speed.measuring import measure_case


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "performance")
    add = parser.add_argument
    add("--full", action="store_true", help="run everything (about 5 minutes)")
    add("--only", default="", help="print the tasks whose names contain this, and write nothing")
    add("--baseline", type=Path, help="an earlier checkout to compare with; implies --full")
    add(
        "--reproduction", action="store_true", help="also time a cold reproduce.py in each checkout"
    )
    args = parser.parse_args(argv)
    if args.baseline and not (args.baseline / "qtexture").is_dir():
        parser.error(f"--baseline: {args.baseline} has no qtexture directory")
    is_full = args.full or args.baseline is not None or args.reproduction
    baseline = args.baseline.resolve() if args.baseline else None

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        rows = [
            measure_case(case)
            for case in cases.generate_cases(directory, is_full)
            if args.only in case.task
        ]
        if args.only:
            print(pd.DataFrame(rows).round(2).to_string(index=False))
            return
        if is_full:
            rows += scaling.measure_relative_times()
            rows += processes.measure_processes(directory, baseline, args.reproduction)
    table = pd.DataFrame(rows)
    stem = "speed" if is_full else "speed_small"
    save_csv(table, args.out / f"{stem}.csv", {"seed": cases.MOSAIC_SEED})
    report.write_page(table, args.out / f"{stem}.md")
