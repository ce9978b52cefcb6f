"""Time bidsnet against its peers: `python benchmarks/run.py [STAGE ...]`.

Each peer runs in the same run, on one thread, and has to give the same result.
"""

import os
import sys

os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
)


def main(names):
    import images
    import jobs
    import learning
    import networks
    import neural
    import recipe

    stages = images.STAGES | networks.STAGES | learning.STAGES | neural.STAGES
    stages |= recipe.STAGES | jobs.STAGES
    if "BIDSNET_TEST_DATA" not in os.environ:
        sys.exit("Set BIDSNET_TEST_DATA to the folder that holds the real cohorts.")
    if unknown := set(names) - set(stages):
        sys.exit(f"Unknown: {', '.join(unknown)}. The stages are {', '.join(stages)}.")
    for name in names or stages:
        for line in stages[name]():
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
