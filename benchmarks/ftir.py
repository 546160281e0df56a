"""FTIR metric analysis against NumPy, scikit-learn and pybaselines.

The peers are plain loops on one core, timed on a sample and scaled up. They are credited with
perfect scaling over every core that oncokit uses.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, Timing, best, command, parser, program, row

from oncokit import ftir, load_model
from oncokit.assays.ftir import committee, metrics
from oncokit.assays.ftir.mapping import classify
from oncokit.assays.ftir.preprocessing import Preprocessing, Source
from oncokit.assays.ftir.procedure import MetricAnalysis, final_task
from oncokit.assays.ftir.simulate import envi_header
from oncokit.assays.ftir.tissue import TISSUES, WAVENUMBERS, simulate_cube, simulate_spectra
from oncokit.compute.devices import cores
from oncokit.compute.resources import Resources
from oncokit.compute.runner import open_runner
from oncokit.compute.site import Site
from oncokit.io.spectralist import Resampling
from oncokit.validate.loop import Job, cross_validate
from oncokit.validate.splits import Design, Scheme

SPECTRA = np.array([33534, 1897, 4322, 5691, 14790, 21752, 2036])  # the paper's, by tissue
SCALE = {"small": 0.05, "paper": 1, "large": 10}
SIDE = {"small": 256, "paper": 1024, "large": 3200}  # of the mosaic; 1 kB a pixel
STEPS = Preprocessing()
AXIS = STEPS.wavenumbers([ftir.Cube.of(np.ones((1, 1, len(WAVENUMBERS))), WAVENUMBERS)])


def raw_spectra(values):
    """As `Preprocessing.apply` takes them, from (spectra, wavenumbers)."""
    source = Source.of(ftir.Cube.of(values[:, None], WAVENUMBERS), AXIS, STEPS, "absorbance")
    return source.read((slice(None), slice(None)))[0]


def shared(timing, times):
    """`times` as much work, spread perfectly over the cores."""
    return Timing(timing.seconds * times / cores())


def peer_metric(spectra, labels, fold, a, b):
    from sklearn.metrics import roc_auc_score

    fit, score = fold.train[::2], fold.train[1::2]
    ratio = spectra[a] / spectra[b]
    parts = [ratio[fit][labels[fit] == k] for k in range(len(TISSUES))]
    density = np.exp(
        [-0.5 * ((ratio[score] - p.mean()) / p.std()) ** 2 - np.log(p.std()) for p in parts]
    )
    votes = density / (density.sum(axis=0) + 1e-300)
    return [roc_auc_score(labels[score] == k, votes[k]) for k in range(len(TISSUES))]


def peer_baselines(rows):
    from pybaselines import Baseline

    fitter = Baseline(AXIS)
    return np.array([y - fitter.rubberband(y)[0] for y in rows])


def peer_map(path, model, count):
    values = np.fromfile(path, "<f4", count * len(WAVENUMBERS)).reshape(count, -1)
    amide = values[:, np.abs(WAVENUMBERS - 1650).argmin()]
    rows = peer_baselines(values[(amide >= 0.1) & (amide <= 2)][:, np.isin(WAVENUMBERS, AXIS)])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    logs = np.log(np.maximum(rows, 0.01 / np.sqrt(len(AXIS)))).astype(np.float32)
    pairs, weights, offset, centre, sharpness = (model.arrays[name] for name in committee.PARTS)
    z = ((logs[:, pairs[:, 0]] - logs[:, pairs[:, 1]])[..., None] - centre) * sharpness
    density = sharpness / (1 + z * z) ** 3
    owner = np.repeat(np.arange(len(weights)), weights.shape[1])
    votes = density[:, np.arange(len(owner)), owner] / density.sum(axis=2)
    return ((votes.reshape(-1, *weights.shape) * weights).sum(axis=2) + offset).argmax(axis=1)


def stages(method, design, device):
    """Where one fold's time goes."""
    site, fold = Site(device), design.fold(0)
    xp, logs = site.xp, method.logs(site)
    both = committee.divide(logs, fold, fold.labels)
    half = both[0]
    pairs = metrics.all_pairs(len(AXIS))
    on_device, picks = xp.asarray(pairs), pairs[np.arange(7 * 211).reshape(7, -1) * 12]
    steps = {
        "whole fold": lambda: method.fit([fold], site),
        "committees": lambda: committee.fit(both, method.voting, fold.seed, 1),
        "halving": lambda: committee.divide(logs, fold, fold.labels),
        "moments of a half": lambda: metrics.Moments.of(half.logs, half.bounds),
        "screening all of a half": lambda: metrics.screen(half, on_device, 1),
        "exact AUCs of a half": lambda: metrics.exact_auc(half, picks[:, :48], 1),
        "weights": lambda: committee.weigh(both, picks, 24, 1),
    }
    for name, work in steps.items():
        print(f"# {name}: {best(work).seconds * 1e3:.1f} ms")


def training(values, labels, patients, options):
    spectra = STEPS.apply(raw_spectra(values), AXIS)[0][:, : len(labels)].copy()
    method = MetricAnalysis(spectra, len(TISSUES), committee.Voting(), yardstick=False)
    design = Design(labels, patients, Scheme(5), 0)

    def train():
        with open_runner(Resources(device=options.device)) as runner:
            cross_validate(Job(method, design), runner)
            return runner.map("Final model", final_task, Job(method, design), [None])[0]

    committees, count = train(), len(AXIS) * (len(AXIS) - 1)
    job = f"FTIR training: {len(labels):,} spectra, {count:,} metrics, 5 folds and the model"
    if options.device == "gpu":
        stages(method, design, "gpu")
        row(job, best(train), target="1 s")
        return committees
    fold = design.fold(0)
    theirs = best(lambda: [peer_metric(spectra, labels, fold, a, 150) for a in range(60, 65)], 2)
    row(
        job, best(train, 1), "NumPy and roc_auc_score", shared(theirs, count), target="150×",
        extrapolated=True,
    )  # fmt: skip
    return committees


def on_gpu(values, committees):
    import cupy

    raw = cupy.tile(cupy.asarray(raw_spectra(values[:65536])), (1, 31))
    model, work = {name: cupy.asarray(committees[name]) for name in committee.PARTS}, raw.copy()

    def fresh(step):
        return lambda: (cupy.copyto(work, raw), step())

    print(f"# preprocessing: {best(fresh(lambda: STEPS.apply(work, AXIS))).seconds * 1e3:.1f} ms")
    timing = best(fresh(lambda: classify(work, STEPS, AXIS, model)))
    rate = f"{raw.shape[1] / timing.seconds / 1e6:,.0f} million a second"
    job = f"FTIR: preprocess and classify {raw.shape[1]:,} spectra on the device ({rate})"
    row(job, timing, target="50 million a second")


def rubber_band(values):
    liver = DATA / "spectra" / "liver.csv"
    kinds = {"simulated": values[:16000]}
    if liver.exists():
        real = ftir.open_spectra(liver)
        resampling = Resampling.between(real, np.clip(WAVENUMBERS, 903, 1801), "these")
        columns = np.empty((len(WAVENUMBERS), real.shape[0]), np.float32)
        resampling.apply(real.load()[:, 0, resampling.span].T, columns)
        kinds["liver"] = np.tile(columns.T, (22, 1))
    for kind, rows in kinds.items():
        raw = raw_spectra(rows)
        ours = best(lambda raw=raw: STEPS.apply(raw.copy(), AXIS))
        theirs = best(lambda raw=raw: peer_baselines(raw[:-1, :500].T.astype(float)), 2)
        row(
            f"Rubber band and normalising: {len(rows):,} {kind} spectra, one core", ours,
            "pybaselines", Timing(theirs.seconds * len(rows) / 500), target="30×",
            extrapolated=True,
        )  # fmt: skip


def commands(values, labels, patients, options, folder):
    np.savez(folder / "spectra.npz", spectra=values, wavenumbers=WAVENUMBERS)
    ids = [f"{i + 1:0{len(str(len(labels)))}}" for i in range(len(labels))]
    sheet = {"sample": ids, "patient": patients, "tissue": np.array(TISSUES)[labels]}
    pd.DataFrame(sheet).to_csv(folder / "sheet.csv", index=False)
    timing = command(
        "ftir", "train", folder / "spectra.npz", "--metadata", folder / "sheet.csv", "--label",
        "tissue", "--out", folder / "run", "--device", options.device, repeats=1,
    )  # fmt: skip
    job = f"`oncokit ftir train`: {len(labels):,} spectra, with the pooled protocol and PCA-LDA"
    row(job, timing, target="under 2 GB" * (options.size == "paper"))
    side = SIDE[options.size]
    strip = np.tile(simulate_cube((128, 128), 9)[0], (1, side // 128, 1))
    (folder / "cube.hdr").write_bytes(envi_header((side, side), WAVENUMBERS))
    with (folder / "cube.dat").open("wb") as file:
        for _ in range(side // 128):
            strip.tofile(file)
    size = (folder / "cube.dat").stat().st_size / 1e9
    job = f"`oncokit ftir map`: {side:,} × {side:,} pixels, {size:.2g} GB, from disk to picture"
    ours = command("ftir", "map", folder / "run", folder / "cube.hdr", "--device", options.device)
    strip[:, :16].tofile(folder / "sample.dat")
    model = load_model(folder / "run")
    theirs = shared(best(lambda: peer_map(folder / "sample.dat", model, 2048), 2), side**2 / 2048)
    row(job, ours, "pybaselines and NumPy", theirs, target="20×, under 2 GB", extrapolated=True)
    call = best(lambda: ftir.map(model, folder / "cube.hdr"), 2)
    row("the same: Python", call, "pybaselines and NumPy", theirs, extrapolated=True)
    evict(folder / "cube.dat")
    reading = program("cat", folder / "cube.dat")
    evict(folder / "cube.dat")
    cold = command("ftir", "map", folder / "run", folder / "cube.hdr", repeats=1)
    row("The command from a cold page cache", cold, "`cat`, which only reads the cube", reading)
    sample = strip[:, :16].reshape(-1, len(WAVENUMBERS))[:2048, np.isin(WAVENUMBERS, AXIS)]
    theirs = shared(best(lambda: peer_baselines(sample), 2), side**2 / 2048)
    ours = command("ftir", "ratio", folder / "cube.hdr", "1252/1285")
    row("`oncokit ftir ratio` of that cube", ours, "pybaselines", theirs, extrapolated=True)
    call = best(lambda: ftir.ratio(folder / "cube.hdr", "1252/1285"), 2)
    row("the same: Python", call, "pybaselines", theirs, extrapolated=True)


def evict(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main():
    options = parser(__doc__).parse_args()
    labels = np.repeat(np.arange(len(TISSUES)), (SPECTRA * SCALE[options.size]).astype(int))
    labels = np.random.default_rng(0).permutation(labels)
    patients = np.arange(len(labels)) * 5 // len(labels)
    values = np.vstack([simulate_spectra(labels[patients == p], p) for p in range(5)])
    committees = training(values, labels, patients, options)
    if options.device == "gpu":
        return on_gpu(values, committees)
    rubber_band(values)
    with tempfile.TemporaryDirectory() as folder:
        commands(values, labels, patients, options, Path(folder))


if __name__ == "__main__":
    main()
