"""A small fMRIPrep run for the tests, and nilearn's result for it."""

import json
import shutil

import nibabel
import numpy as np
import pandas as pd
from helpers import read_table, write_table

from bidsnet.io.readers.confounds import MOTION

VALUES = [2001, 2002, 9170, 9171]


def confounds_table(volumes=150):
    """With the columns of fMRIPrep 1.4 and later."""
    generator = np.random.default_rng(1)
    scales = dict(zip(MOTION, [0.02] * 3 + [0.0004] * 3, strict=True))
    scales |= {"csf": 1, "white_matter": 1, "global_signal": 1}
    table = pd.DataFrame({k: generator.normal(0, s, volumes).cumsum() for k, s in scales.items()})
    table = table.join(table.diff().add_suffix("_derivative1"))
    table = table.join((table**2).add_suffix("_power2"))
    steps = table[list(MOTION)].diff().abs()
    return table.assign(
        framewise_displacement=steps @ np.repeat([1, 50], 3),
        std_dvars=np.append(np.nan, np.ones(volumes - 1)),
        cosine00=np.cos(np.pi * (np.arange(volumes) + 0.5) / volumes),
    )


class Run:
    """It has long names, and a label atlas on a finer grid."""

    def __init__(self, root, confounds=None):
        self.root, self.out = root / "fmriprep", root / "out"
        self.folder = self.root / "sub-01/func"
        run = "sub-01_task-rest_acq-mb_dir-AP_run-01_part-mag"
        stem = f"{run}_space-MNI152NLin6Asym_res-2_desc"
        self.bold = self.folder / f"{stem}-preproc_bold.nii.gz"
        self.sidecar = self.folder / f"{stem}-preproc_bold.json"
        self.mask = self.folder / f"{stem}-brain_mask.nii.gz"
        self.confounds = self.folder / f"{run}_desc-confounds_timeseries.tsv"
        write_table(self.confounds, confounds_table())
        for suffix in (".tsv", ".json") if confounds else ():
            shutil.copyfile(confounds.with_suffix(suffix), self.confounds.with_suffix(suffix))
        self.sidecar.write_text('{"RepetitionTime": 2}')
        self.affine = np.diag([-2.0, 2, 2, 1])
        volumes = len(read_table(self.confounds))
        self.values = np.random.default_rng(0).normal(800, 30, (8, 8, 6, volumes))
        self.save(self.bold, self.values)
        self.save(self.mask, np.ones((8, 8, 6), np.uint8))
        labels = np.zeros((16, 16, 12), np.int16)
        labels[:8, :8], labels[8:, :8], labels[:8, 8:] = VALUES[:3]
        labels[15, 15, 11] = VALUES[3]  # lost on the coarser grid
        self.atlas = root / "atlas-Blocks_dseg.nii.gz"
        nibabel.Nifti1Image(labels, np.diag([-1.0, 1, 1, 1])).to_filename(self.atlas)
        names = {9171: "tiny", 2002: "second", 0: "Background", 9170: "third", 2001: "first"}
        table = pd.DataFrame({"index": names.keys(), "name": names.values()})
        write_table(root / "atlas-Blocks_dseg.tsv", table)

    def save(self, path, values):
        """The header's TR is 1 s."""
        nibabel.Nifti1Image(values, self.affine).to_filename(path)

    def copy(self, old, new):
        """The same files with a part of their names replaced. Returns the new image."""
        for path in list(self.folder.glob(f"*{old}*")):
            shutil.copy(path, path.with_name(path.name.replace(old, new)))
        return self.bold.with_name(self.bold.name.replace(old, new))

    def command(self, *options):
        return self.root, self.out, "participant", "--atlas", self.atlas, *options

    def series(self, pattern=""):
        (path,) = self.out.rglob(f"*{pattern}_timeseries.tsv")
        return read_table(path), json.loads(path.with_suffix(".json").read_text())

    def cleaned(self, cli, denoise):
        """The three regions that the grid keeps, from an empty output folder."""
        shutil.rmtree(self.out, ignore_errors=True)
        cli(*self.command("--denoise", denoise, "--connectivity=pearson", "--no-scan-reports"))
        return self.series()[0].to_numpy()[:, :3]


def nilearn_series(masker, bold, preset="simple", **options):
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    confounds, kept = load_confounds_strategy(str(bold), preset, **options)
    return masker.fit_transform(bold, confounds=confounds, sample_mask=kept)


def assert_close_in_sd(found, expected):
    assert np.abs((found - expected) / expected.std(axis=0)).max() < 1e-4
