"""Time bidsnet against its peers: `python benchmarks/run.py [STAGE ...]`.

Each peer runs in the same run, on one thread, and has to give the same result. A stage prints
rows of the manual's tables, and each replaces the row there that starts with the same cell.
"""

import os
import sys
from pathlib import Path

os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
)
DOCS = Path(__file__).parents[1] / "docs"


def main(names):
    import accuracy
    import associations
    import calibration
    import images
    import jobs
    import learning
    import matrices
    import networks
    import neural
    import recipe
    import scale
    import script
    import survey

    speed = images, networks, matrices, learning, neural, associations, recipe, script, jobs
    speed += survey, scale
    stages = {name: (stage, "performance.md") for m in speed for name, stage in m.STAGES.items()}
    for module in (accuracy, calibration):
        stages |= {name: (stage, "accuracy.md") for name, stage in module.STAGES.items()}
    if "BIDSNET_TEST_DATA" not in os.environ:
        sys.exit("Set BIDSNET_TEST_DATA to the folder that holds the real cohorts.")
    if unknown := set(names) - set(stages):
        sys.exit(f"Unknown: {', '.join(unknown)}. The stages are {', '.join(stages)}.")
    for stage, page in map(stages.get, names or [name for name in stages if name != "largest"]):
        for line in stage():
            is_missing = line.startswith("|") and not write_row(DOCS / page, line)
            print(line + f"  (not in {page})" * is_missing, flush=True)


def write_row(path, row):
    start, lines = row[: row.index(" | ") + 3], path.read_text().splitlines()
    path.write_text("".join(f"{row if line.startswith(start) else line}\n" for line in lines))
    return any(line.startswith(start) for line in lines)


if __name__ == "__main__":
    main(sys.argv[1:])
