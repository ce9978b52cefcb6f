"""From an image to clean region series, against nilearn's maskers; and the start of one job.

Each side runs in a process of its own, which reports its processor time and peak memory (Linux).
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import row, shared

SPACE = "MNI152NLin2009cAsym"
STEM = f"sub-01/func/sub-01_task-rest_space-{SPACE}_desc"


def images():
    labels = next((shared() / "data/atlases/schaefer2018").glob(f"tpl-{SPACE}*.nii.gz"))
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "fmriprep")
        size = _simulate(root, labels, 240)
        yield f"A run of 240 volumes at 2 mm, of {size / 1e6:.0f} MB compressed:"
        for name, atlas in (("Schaefer-100 labels", labels), ("Power spheres", "power264")):
            ours, peer = (_apart(side, root, atlas) for side in ("bidsnet", "nilearn"))
            found, expected = (np.load(root / f"{side}.npy") for side in ("bidsnet", "nilearn"))
            error = np.abs((found - expected) / expected.std(axis=0)).max()
            assert error < 1e-4, error
            peers = {"nilearn": peer["seconds"]}
            if atlas == labels:
                peers["nibabel and SciPy"] = _apart("plain", root, atlas)["seconds"]
                np.testing.assert_allclose(np.load(root / "plain.npy"), expected, atol=1e-2)
            yield row(f"Image to series, {name}", ours["seconds"], peers)
            if atlas == "power264":  # every sphere lies within the mask, so the result is the same
                unmasked = {"nilearn without a mask": _apart("unmasked", root, atlas)["seconds"]}
                np.testing.assert_allclose(np.load(root / "nilearn.npy"), expected, atol=1e-2)
                yield row("The same spheres", ours["seconds"], unmasked)
            yield f"Peak memory {ours['MB']} MB, nilearn {peer['MB']} MB; {error:.0e} SD apart."
        both = _apart("command", root, labels, "power264")
        yield f"The whole command, both atlases: {both['seconds']:.1f} s, {both['MB']} MB."
        _simulate(root, labels, 720)
        longer = _apart("command", root, labels, "power264")
        yield f"The same with 720 volumes: {longer['seconds']:.1f} s, {longer['MB']} MB."


def start():
    """One participant's whole job, among 10 and among 5,000."""
    table = "a\tb\tc\n" + "".join(f"{i % 7}\t{i % 5}\t{i % 3}\n" for i in range(100))
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (10, 5000):
            root = Path(folder, str(count), "derivatives/series")
            for subject in (f"sub-{number:02d}" for number in range(count)):
                (root / subject / "func").mkdir(parents=True)
                (root / subject / f"func/{subject}_atlas-A_timeseries.tsv").write_text(table)
            jobs = [_apart("command", root.parents[1], "A") for _ in range(5)]
            seconds[count] = min(job["seconds"] for job in jobs)
    yield row("One participant of 5,000", seconds[5000], {"one of 10": seconds[10]})


def _simulate(root, labels, volumes):
    """Noise in single precision, which compresses as badly as real data, with real confounds."""
    import nibabel
    from isal import igzip

    grid = nibabel.load(labels)
    (root / STEM).parent.mkdir(parents=True, exist_ok=True)
    header = nibabel.Nifti1Image(np.zeros((1, 1, 1, 1), np.float32), grid.affine).header
    header.set_data_shape((*grid.shape, volumes))
    header.set_data_offset(352)
    generator = np.random.default_rng(0)
    bold = root / f"{STEM}-preproc_bold.nii.gz"
    with igzip.open(bold, "wb", compresslevel=1) as stream:
        header.write_to(stream)
        for _ in range(volumes):
            stream.write(generator.normal(100, 100, grid.shape).astype(np.float32).tobytes())
    places = nibabel.affines.apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))
    in_brain = np.linalg.norm((places - (0, -18, 12)) / (85, 105, 90), axis=-1) < 1
    mask = nibabel.Nifti1Image(in_brain.astype(np.uint8), grid.affine)
    mask.to_filename(root / f"{STEM}-brain_mask.nii.gz")
    real = next((shared() / "data/samples/confounds-fmriprep-23.2.0").rglob("*.tsv"))
    confounds = pd.read_csv(real, sep="\t")
    confounds = pd.concat([confounds, *[confounds[1:]] * 2])[:volumes]
    path = root / "sub-01/func/sub-01_task-rest_desc-confounds_timeseries.tsv"
    confounds.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return bold.stat().st_size


def _apart(side, root, *atlases):
    command = [sys.executable, __file__, side, root, *atlases]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def _nilearn(root, atlas, is_masked=True):
    from nilearn.datasets import fetch_coords_power_2011
    from nilearn.interfaces.fmriprep import load_confounds_strategy
    from nilearn.maskers import NiftiLabelsMasker, NiftiSpheresMasker

    started = time.process_time()
    bold, mask = (f"{root / STEM}-{end}.nii.gz" for end in ("preproc_bold", "brain_mask"))
    options = {"mask_img": mask if is_masked else None, "standardize": None, "reports": False}
    if atlas == "power264":
        centres = fetch_coords_power_2011().rois[["x", "y", "z"]].to_numpy()
        masker = NiftiSpheresMasker(centres, 5, allow_overlap=True, **options)
    else:
        masker = NiftiLabelsMasker(atlas, **options)
    confounds, kept = load_confounds_strategy(bold, "simple")
    np.save(root / "nilearn.npy", masker.fit_transform(bold, confounds=confounds, sample_mask=kept))
    return started


def _plain(root, atlas):
    """The means of the labels as one sparse product, and then nilearn's denoising."""
    import nibabel
    from nilearn.interfaces.fmriprep import load_confounds_strategy
    from nilearn.signal import clean
    from scipy import sparse

    started = time.process_time()
    bold, mask = (f"{root / STEM}-{end}.nii.gz" for end in ("preproc_bold", "brain_mask"))
    image, labels, inside = (np.asarray(nibabel.load(path).dataobj) for path in (bold, atlas, mask))
    labels = (labels * inside).astype(int).ravel("F")
    voxels = np.flatnonzero(labels)
    weights = 1 / np.bincount(labels)[labels[voxels]]
    means = sparse.csr_array((weights, (labels[voxels] - 1, voxels)), (labels.max(), len(labels)))
    series = np.array([means @ volume for volume in image.reshape(len(labels), -1, order="F").T])
    confounds, _ = load_confounds_strategy(bold, "simple")
    np.save(root / "plain.npy", clean(series, confounds=confounds, detrend=False, standardize=None))
    return started


def _bidsnet(root, atlas):
    """Like the peer's, its clock starts once the libraries are imported."""
    import bids.layout  # noqa: F401
    import nibabel  # noqa: F401

    from bidsnet.config.loading import load_settings
    from bidsnet.parallel import Workers
    from bidsnet.scans.sources import Sources

    started = time.process_time()
    ((store, scans),) = Sources.find(
        root, root / "out", load_settings({"atlas": atlas})
    ).each_atlas()
    store.prepare_all(scans, [], "all", Workers(1))
    path = store.derivatives.series_path(scans[0], store.extraction)
    np.save(root / "bidsnet.npy", np.loadtxt(path, skiprows=1))
    return started


def _command(root, *atlases):
    from bidsnet.cli.main import run

    options = "--participant-label=01", "--n-cpus=1", "--atlas", *atlases
    assert run([str(root), str(root / "out"), "participant", *options]) == 0
    return 0


def _report(side, root, *atlases):
    warnings.simplefilter("ignore")
    shutil.rmtree(Path(root, "out"), ignore_errors=True)
    unmasked = partial(_nilearn, is_masked=False)
    sides = {"nilearn": _nilearn, "unmasked": unmasked, "plain": _plain}
    sides |= {"bidsnet": _bidsnet, "command": _command}
    started = sides[side](Path(root), *atlases)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps({"seconds": time.process_time() - started, "MB": int(peak) * 1024 // 10**6}))


STAGES = {"images": images, "start": start}

if __name__ == "__main__":
    _report(*sys.argv[1:])
