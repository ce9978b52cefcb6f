"""A simulated cohort whose connections change with age."""

import numpy as np
import pandas as pd

import bidsnet

REGIONS, VOLUMES = 12, 120
SLOPES = np.random.default_rng(0).normal(size=(REGIONS, REGIONS)) / np.sqrt(REGIONS)


def ageing_cohort(seed, size=160, gap=0.0, target="age", **options):
    """A third are patients, whose scans look `gap` years older than they are."""
    generator = np.random.default_rng(seed)
    is_patient = np.arange(size) % 3 == 0
    table = pd.DataFrame(
        {
            "age": generator.uniform(20, 70, size).round(1),
            "group": np.where(is_patient, "patient", "control"),
            "sex": generator.choice(["F", "M"], size),
        }
    )
    looks = table["age"] + gap * is_patient + generator.normal(0, 3, size)
    series = [
        generator.normal(size=(VOLUMES, REGIONS)) @ (np.eye(REGIONS) + SLOPES * (age - 45) / 200)
        for age in looks
    ]
    return bidsnet.Cohort.from_arrays(series, target, table, n_cpus=1, **options)
