"""Prognosis, `recommend`, and the server: one prediction, and 20 clients while it retrains."""

import json
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import Timing, best, command, parser, peer_library, program, row

from oncokit.assays.mirna.diagnosis import diagnose
from oncokit.assays.mirna.treatment import prognosis, recommend
from oncokit.assays.mirna.treatment.clinical import encode_fields
from oncokit.assays.mirna.treatment.scoring import Prognoser
from oncokit.assays.mirna.treatment.simulate import COLUMNS, treated
from oncokit.compute.devices import cores
from oncokit.compute.threads import one_blas_thread

CANCERS = """CESC ESCA LGG LUSC OV PAAD STAD TGCT UCS THYM CHOL LIHC THCA ACC DLBC MESO KICH KIRP
PCPG SKCM UVM""".split()  # noqa: SIM905
# Patients in each of 9 cancers for prognosis, in each of 21 for diagnosis, and miRNAs.
SIZES = {"small": (20, 20, 300), "paper": (53, 250, 600), "large": (530, 520, 600)}
CLINICAL = {"age": "61", "sex": "female", "stage": "II"}


def staged(cohort, **options):
    """One run's time, and that of its cross-validation alone."""
    marks = {}

    def progress(stage, done, total):
        marks.setdefault((stage, done == total), time.perf_counter())

    options |= {"metadata": cohort.metadata, "progress": progress, **COLUMNS}
    timing = best(lambda: prognosis(cohort.counts, **options), 1)
    return timing, marks["Cross-validation", True] - marks["Cross-validation", False]


def training(cohort, device, repeats, folder):
    """The peer has our preprocessing, runs one repeat, and is charged for no start-up or report."""
    job, folds = f"{len(cohort.counts):,} patients", 10 if repeats > 1 else 5
    staged(treated(20, 40), cv=2, device=device)  # compiles
    cv, peer = f"{folds}x{repeats}", {}
    if engine := peer_library(device):
        staged(treated(20, 40), cv=2, device=device, engine=engine)  # imports
        once, each = staged(cohort, cv=folds, device=device, engine=engine)
        peer["peer"] = f"{'cuML' if engine == 'cuml' else 'libsvm'} on precomputed kernels"
        peer |= {"theirs": Timing(once.seconds + (repeats - 1) * each), "extrapolated": repeats > 1}
    row(f"Prognosis, {cv} folds ({job})", staged(cohort, cv=cv, device=device)[0], **peer)
    if device == "gpu":
        return
    words = [f"--{name}={value}" for name, value in COLUMNS.items() if name != "clinical"]
    words += [f"--clinical={name}" for name in CLINICAL]
    counts, metadata = write(cohort, folder)
    words += [counts, "--metadata", metadata, "--cv", cv, "--device", "cpu"]
    row(
        f"`mirna prognosis --cv {cv}` ({job})",
        command("mirna", "prognosis", *words, repeats=1),
        **peer,
    )


def recommending(cohort, new, folder):
    """The peer is handed our fitted duals, and every input but the miRNAs ready encoded."""
    from peers import mirna as peer

    model = prognosis(cohort.counts, metadata=cohort.metadata, **COLUMNS, cv=2, device="cpu").model
    model.save(folder / "model.oncokit")
    scorer, features = Prognoser(model), model.details["features"]
    clinical = encode_fields(scorer.fields, new.metadata.astype(str))
    choices = [
        (patient, cancer, regimen)
        for patient, cancer in enumerate(new.metadata["cancer_type"])
        for regimen in scorer.regimens[cancer]
    ]
    patients, cancers, regimens = map(list, zip(*choices, strict=True))
    rows = scorer.rows(np.zeros((len(choices), 1)), clinical[patients], cancers, regimens)
    fitted = (
        peer.fit_preparation(cohort.counts, features),
        dict(model.arrays),
        patients,
        rows[:, 1:],
    )
    (folder / "peer").write_bytes(pickle.dumps(fitted))
    counts, metadata = write(new, folder)
    job, name = f"({len(new.counts):,} patients)", "KNNImputer and rbf_kernel"
    ours = best(lambda: recommend(model, new.counts, metadata=new.metadata), 2)
    row(f"Recommend {job}", ours, name, best(lambda: peer.recommend(fitted, new.counts), 2))
    ours = command("mirna", "recommend", folder / "model.oncokit", counts, "--metadata", metadata)
    script = program(sys.executable, peer.__file__, "recommend", folder / "peer", counts, repeats=2)
    row(f"`mirna recommend` {job}", ours, f"a script of {name}, with no report", script)


def write(cohort, folder):
    cohort.counts.to_csv(counts := folder / "counts.tsv", sep="\t", float_format="%.0f")
    cohort.metadata.to_csv(metadata := folder / "metadata.tsv", sep="\t")
    return counts, metadata


def median(work, times=40):
    return Timing(statistics.median(best(work, 1).seconds for _ in range(times)))


def serving(per_class, mirnas, folder):
    import httpx2

    from oncokit.io.formats import Upload
    from oncokit.web.consultant import Consultant
    from oncokit.web.schemas import Details

    cohort, new, held = (
        treated(size, mirnas, cancers=CANCERS, cohort=n) for n, size in enumerate((per_class, 4, 4))
    )
    both = {"metadata": cohort.metadata, "cv": 2, "device": "cpu"}
    models = [
        diagnose(cohort.counts, label="cancer_type", **both).model,
        prognosis(cohort.counts, **COLUMNS, where={"cancer_type": CANCERS[:9]}, **both).model,
    ]
    for model in models:
        model.save(folder / model.details["task"])
    files = [counts.to_csv().encode() for _, counts in new.counts.iterrows()]
    consultant, details = Consultant(*models), Details(clinical=CLINICAL)
    with one_blas_thread():
        python = median(lambda: consultant.consult(consultant.read(Upload("s", files[0])), details))

    oncokit = sys.executable, "-m", "oncokit"
    start = [*oncokit, "serve", "diagnosis", "prognosis", "--port", "0"]
    with subprocess.Popen(start, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stdout if "http://" in line).split()[2]
            http = httpx2.Client(base_url=address, trust_env=False, timeout=120)

            def ask(file, **form):
                form["clinical"] = json.dumps(CLINICAL)
                return http.post("api/upload", files={"file": file}, data=form)

            row(
                f"One upload over HTTP, models of {len(cohort.counts):,} samples",
                median(lambda: ask(files[0]).raise_for_status()), "the same call in Python", python,
                target=f"under {3e3 * python.seconds + 10:.1f} ms",
            )  # fmt: skip
            for file in files:
                ask(file, contribute="true").raise_for_status()
            counts, metadata = write(held, folder)
            words = [*oncokit, "retrain", "--held-back", counts, "--metadata", metadata]
            with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as retrain:

                def client(index):
                    answers = []
                    while retrain.poll() is None:
                        answers.append(ask(files[index], contribute=str(len(answers) % 10 == 0)))
                    return answers

                with ThreadPoolExecutor(20) as pool:
                    answers = [answer for each in pool.map(client, range(20)) for answer in each]
                print("# " + retrain.stdout.read().strip().replace("\n", "\n# "))
            errors = sum(answer.status_code != 200 for answer in answers)
            row(
                f"20 clients while it retrains on {cores()} cores: {len(answers):,} requests, "
                f"{errors} errors; median wait",
                Timing(statistics.median(answer.elapsed.total_seconds() for answer in answers)),
                target="no errors",
            )
        finally:
            server.terminate()


def main():
    arguments = parser(__doc__)
    jobs = ("prognosis", "recommend", "server")
    arguments.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    options = arguments.parse_args()
    treated_size, diagnosed_size, mirnas = SIZES[options.size]
    cohort, new = (treated(treated_size, mirnas, cancers=CANCERS[:9], cohort=n) for n in (0, 1))
    with tempfile.TemporaryDirectory() as folder:
        if "prognosis" in options.only:
            training(cohort, options.device, 1 if options.size == "large" else 10, Path(folder))
        if "recommend" in options.only and options.device == "cpu":  # these two need no GPU
            recommending(cohort, new, Path(folder))
        if "server" in options.only and options.device == "cpu":
            serving(diagnosed_size, mirnas, Path(folder))


if __name__ == "__main__":
    main()
