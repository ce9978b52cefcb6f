"""A simulated fMRIPrep cohort, in which patients' default-mode regions are more tightly coupled."""

from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from bidsnet.errors import OutputError
from bidsnet.io.datasets.discovery import SIMULATOR, generated_by
from bidsnet.io.formats.tsv import text_rows
from bidsnet.io.readers.confounds import MOTION
from bidsnet.parallel import Workers
from bidsnet.signals.atlas import SPHERE_RADIUS_MM, Atlas, power264
from bidsnet.signals.extraction import sphere_voxels
from bidsnet.util.storage import read_written_json, write_atomically, write_json

PLANTED_NETWORK = "default mode"
PIPELINES = ("pearson+edges+logistic", "enet+hcc+ks+svm-rbf", "pearson+edges+pca+gcn")
_RECIPE = ".simulated.json"
_UNFINISHED = ".unfinished"
_VOLUMES = 150
_REPETITION_TIME = 2.0
_SHAPE = (33, 39, 33)
_AFFINE = np.array([[6.0, 0, 0, -96], [0, 6, 0, -132], [0, 0, 6, -78], [0, 0, 0, 1]])


def simulate_dataset(root: Path, subjects: int, seed: int, workers: Workers) -> None:
    """Write a raw dataset's tables, with fMRIPrep's derivatives inside it."""
    is_in_use = root.is_dir() and any(not path.name.startswith(".") for path in root.iterdir())
    if is_in_use and generated_by(root) != SIMULATOR:
        raise OutputError(f"{root} holds other data. Give the demo a new folder.")
    derivatives = root / "derivatives" / "fmriprep"
    recipe = {"Subjects": subjects, "Seed": seed}
    if (earlier := read_written_json(root / _RECIPE)) == recipe:
        return  # it is whole, and any edits stay
    if is_in_use and not (root / _UNFINISHED).exists():
        if earlier or len(list(derivatives.glob("sub-*"))) != subjects:
            raise OutputError(f"{root} holds another simulated cohort. Give the demo a new folder.")
        return  # releases before 0.3 kept no recipe
    write_atomically(root / _UNFINISHED, "")
    description = {"Name": "Simulated cohort", "BIDSVersion": "1.11.1"}
    for folder, kind in ((root, "raw"), (derivatives, "derivative")):
        origin = {"DatasetType": kind, "GeneratedBy": [{"Name": SIMULATOR}]}
        write_json(folder / "dataset_description.json", description | origin)

    generator = np.random.default_rng(seed)
    rows = []
    for number in range(1, subjects + 1):
        diagnosis = "patient" if number % 2 else "control"
        age = int(generator.integers(20, 60))
        sex = generator.choice(["F", "M"])
        rows.append((f"sub-{number:02d}", diagnosis, age, sex))
    header = "participant_id", "diagnosis", "age", "sex"
    write_atomically(root / "participants.tsv", text_rows([header, *rows]))
    people = [(name, diagnosis, int(generator.integers(2**31))) for name, diagnosis, *_ in rows]
    workers.map(partial(_write_run, derivatives, power264()), people, "Simulating")
    write_json(root / _RECIPE, recipe)
    (root / _UNFINISHED).unlink()


def _write_run(root: Path, atlas: Atlas, person: tuple[str, str, int]) -> None:
    participant, diagnosis, seed = person
    generator = np.random.default_rng(seed)
    confounds = _simulate_confounds(generator)
    nuisance = np.column_stack([confounds[name] for name in (*MOTION, "white_matter", "csf")])
    artefacts = (nuisance - nuisance.mean(axis=0)) / nuisance.std(axis=0)
    signals = _simulate_signals(atlas, diagnosis == "patient", generator)
    signals += artefacts @ generator.normal(0.2, 0.2, (artefacts.shape[1], len(atlas.names)))

    positions = np.indices(_SHAPE).reshape(3, -1, order="F").T @ _AFFINE[:3, :3].T + _AFFINE[:3, 3]
    in_brain = np.linalg.norm((positions - (0, -18, 12)) / (82, 102, 86), axis=1) < 1
    bold = np.zeros((_VOLUMES, len(positions)), np.int16)
    bold[:, in_brain] = 1000
    spheres = sphere_voxels(np.array(atlas.coordinates), SPHERE_RADIUS_MM, _SHAPE, _AFFINE)
    for voxels, signal in zip(spheres, signals.T, strict=True):
        noise = generator.normal(0, 3, (_VOLUMES, len(voxels)))
        bold[:, voxels] = np.round(1000 + 10 * signal[:, None] + noise)
    confounds["global_signal"] = bold[:, in_brain].mean(axis=1)
    changes = np.diff(signals, axis=0, prepend=np.nan).std(axis=1)
    confounds["std_dvars"] = changes / np.median(changes[1:])

    run = root / participant / "func" / f"{participant}_task-rest"
    stem = f"{run}_space-MNI152NLin2009cAsym_desc"
    _write_image(Path(f"{stem}-brain_mask.nii.gz"), in_brain.astype(np.uint8))
    _write_image(Path(f"{stem}-preproc_bold.nii.gz"), bold.T)
    write_json(Path(f"{stem}-preproc_bold.json"), {"RepetitionTime": _REPETITION_TIME})
    cells = np.char.replace(np.char.mod("%.8g", np.array(list(confounds.values())).T), "nan", "n/a")
    table = text_rows([list(confounds), *cells.tolist()])
    write_atomically(Path(f"{run}_desc-confounds_timeseries.tsv"), table)


def _simulate_signals(atlas: Atlas, is_patient: bool, generator: np.random.Generator) -> np.ndarray:
    """Simulate neural signals, as volumes × regions.

    Each region follows its network's signal, as closely as this person's coupling says.
    """
    names, network_of = np.unique(np.array(atlas.networks), return_inverse=True)
    coupling = generator.normal(0.6, 0.08, len(names))
    coupling[names == "uncertain"] = 0
    if is_patient:
        coupling[names == PLANTED_NETWORK] += 0.25
    shared = generator.standard_normal((_VOLUMES, len(names))) * coupling
    return shared[:, network_of] + generator.standard_normal((_VOLUMES, len(network_of)))


def _simulate_confounds(generator: np.random.Generator) -> dict[str, np.ndarray]:
    columns = {name: generator.normal(500, 2, _VOLUMES) for name in ("white_matter", "csf")}
    displacement = np.zeros(_VOLUMES)
    for name in MOTION:
        millimetres = 50 if name.startswith("rot") else 1
        position = generator.normal(0, 0.02 / millimetres, _VOLUMES).cumsum()
        change = np.append(np.nan, np.diff(position))
        columns |= {name: position, f"{name}_power2": position**2}
        columns |= {f"{name}_derivative1": change, f"{name}_derivative1_power2": change**2}
        displacement += np.abs(change) * millimetres
    phase = np.pi * (np.arange(_VOLUMES) + 0.5) / _VOLUMES
    columns |= {f"cosine{k:02d}": np.cos((k + 1) * phase) for k in range(3)}
    return columns | {"framewise_displacement": displacement}


def _write_image(path: Path, values: np.ndarray) -> None:
    image = nibabel.Nifti1Image(values.reshape(_SHAPE + values.shape[1:], order="F"), _AFFINE)
    image.header.set_zooms((6, 6, 6, _REPETITION_TIME)[: image.ndim])
    image.header.set_xyzt_units("mm", "sec")
    write_atomically(path, igzip.compress(image.to_bytes(), mtime=0))
