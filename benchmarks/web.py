"""The prognosis model, and the server: one prediction, and 20 clients while it retrains."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import Timing, best, command, parser, row
from threadpoolctl import threadpool_limits

from oncokit.assays.mirna.diagnosis import diagnose
from oncokit.assays.mirna.treatment import prognosis, recommend
from oncokit.assays.mirna.treatment.simulate import COLUMNS, treated
from oncokit.compute.devices import cores

CANCERS = """CESC ESCA LGG LUSC OV PAAD STAD TGCT UCS THYM CHOL LIHC THCA ACC DLBC MESO KICH KIRP
PCPG SKCM UVM""".split()  # noqa: SIM905
# Patients in each of 9 cancers for prognosis, in each of 21 for diagnosis, and miRNAs.
SIZES = {"small": (20, 20, 300), "paper": (53, 250, 600), "large": (530, 520, 600)}
CLINICAL = {"age": "61", "sex": "female", "stage": "II"}


def training(per_class, mirnas, device, cv):
    cohort = treated(per_class, mirnas, cancers=CANCERS[:9])
    job = f"Prognosis, {len(cohort.counts):,} patients"

    def run(cv, **options):
        return prognosis(cohort.counts, metadata=cohort.metadata, **COLUMNS, cv=cv, **options)

    if device == "gpu":
        run(2, device="gpu")  # compiles
        for where in ("gpu", "cpu"):
            marks = [("Reading", time.perf_counter())]

            def progress(stage, done, total, marks=marks):
                if not done:
                    marks.append((stage, time.perf_counter()))

            timing = best(lambda where=where: run(10, device=where, progress=progress), 1)
            row(f"{job}, 10 folds, on the {where.upper()}", timing)
            spans = np.diff([at for _, at in marks] + [time.perf_counter()])
            print(
                "# " + ", ".join(f"{n} {s:.2f} s" for (n, _), s in zip(marks, spans, strict=True))
            )
        return
    model = run(2, device="cpu")
    ours = best(lambda: run(5, device="cpu"), 1)
    theirs = best(lambda: run(5, device="cpu", engine="sklearn"), 1)
    row(f"{job}, 5 folds", ours, "the same, by libsvm on precomputed kernels", theirs, target="2×")
    ranking = best(lambda: recommend(model, cohort.counts, metadata=cohort.metadata), 1)
    row(f"Recommend, {len(cohort.counts):,} patients", ranking)
    with tempfile.TemporaryDirectory() as folder:
        words = [f"--{name}={value}" for name, value in COLUMNS.items() if name != "clinical"]
        words += [f"--clinical={name}" for name in CLINICAL]
        counts, metadata = write(cohort, Path(folder))
        whole = command(
            "mirna", "prognosis", counts, "--metadata", metadata, *words, "--cv", cv,
            "--device", "cpu", repeats=1,
        )  # fmt: skip
    row(f"{job}, whole command, --cv {cv}", whole)


def write(cohort, folder):
    cohort.counts.to_csv(counts := folder / "counts.csv")
    cohort.metadata.to_csv(metadata := folder / "metadata.csv")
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
    with threadpool_limits(1):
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
    arguments.add_argument("--only", choices=("prognosis", "server"))
    options = arguments.parse_args()
    treated_size, diagnosed_size, mirnas = SIZES[options.size]
    if options.only != "server":
        training(treated_size, mirnas, options.device, "10" if options.size == "large" else "10x10")
    if options.only != "prognosis" and options.device == "cpu":  # the server needs no GPU
        with tempfile.TemporaryDirectory() as folder:
            serving(diagnosed_size, mirnas, Path(folder))


if __name__ == "__main__":
    main()
