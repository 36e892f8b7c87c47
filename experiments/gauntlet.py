"""Runs default settings on the field's real problems, with simple baselines beside them.

    python experiments/gauntlet.py [FOLDER] [--rows WORD ...] [--seeds 0 1 2]

The rows on data sets need the FOLDER that gauntlet_data.py describes. Each method gets all cores.
"""

import argparse
from pathlib import Path

import gauntlet_control as control
import gauntlet_learning as learning

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--rows", nargs="+", default=[""], help="only those that hold these words")
    parser.add_argument("--seeds", nargs="+", type=int, help="by default a row's own")
    parser.add_argument("--baseline-seeds", nargs="*", type=int, help="by default the same")
    options = parser.parse_args()
    data_rows = learning.rows_in(options.folder) if options.folder else {}
    for table, rows in ((learning, data_rows), (control, control.ROWS)):
        names = [name for name in rows if any(word in name for word in options.rows)]
        if names:
            print(f"\n| {' | '.join(table.COLUMNS)} |\n{'|---' * len(table.COLUMNS)}|")
        for name in names:
            seeds = options.seeds or rows[name].seeds
            others = seeds if options.baseline_seeds is None else options.baseline_seeds
            print(f"| {name} | {' | '.join(table.cells(rows[name], seeds, others))} |", flush=True)
