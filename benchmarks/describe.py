"""`oncokit describe` beside the same analysis in SciPy and scikit-bio."""

import inspect
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, Timing, best, command, parser, program, row
from scipy import sparse
from threadpoolctl import threadpool_limits

import oncokit
from oncokit.compute.arrays import device_namespace
from oncokit.compute.devices import cores
from oncokit.stats import ordination
from oncokit.stats.ranks import mann_whitney

SHAPES = {"small": [(60, 800)], "paper": [(117, 6_500), (551, 484)], "large": [(1_170, 6_500)]}
PEER = """
import sys, pandas as pd
counts = pd.read_csv(sys.argv[1], index_col=0)
cases = (counts.pop("dx") == "CRC").to_numpy()
with_scikit_bio(counts.to_numpy(), cases)
"""


def simulated(samples: int, features: int) -> tuple[pd.DataFrame, pd.Series]:
    random = np.random.default_rng(0)
    cases = np.arange(samples) % 2
    logs = random.normal(random.normal(-1, 2, features), 1.5, (samples, features))
    logs[:, : features // 30] += cases[:, None]
    ids = [f"S{i:05}" for i in range(samples)]
    counts = pd.DataFrame(random.poisson(np.exp(logs)), ids).add_prefix("F")
    return counts.loc[:, counts.any()], pd.Series(np.array(["ctl", "CRC"])[cases], ids, name="dx")


def with_scikit_bio(counts: np.ndarray, cases: np.ndarray) -> None:
    """Everything but LEfSe, which it lacks, with its quickest options."""
    from scipy import stats
    from skbio.diversity import alpha_diversity, beta_diversity
    from skbio.stats import composition, distance, ordination

    for index in ("sobs", "shannon", "inv_simpson", "pielou_e"):
        values = alpha_diversity(index, counts, validate=False)
        stats.mannwhitneyu(values[cases], values[~cases])
    shares = composition.closure(counts)
    distances = beta_diversity("braycurtis", shares, validate=False)
    ordination.pcoa(distances, "fsvd", 2)
    distance.permanova(distances, cases, permutations=999)
    clr = composition.clr(composition.multi_replace(shares))
    stats.false_discovery_control(stats.mannwhitneyu(clr[cases], clr[~cases]).pvalue)


def lefse_steps(counts: np.ndarray, cases: np.ndarray) -> None:
    """LEfSe's rank test and its 30 discriminants."""
    from scipy import stats
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    random, values = np.random.default_rng(0), 1e6 * counts / counts.sum(axis=1, keepdims=True)
    # For two classes this is the Kruskal-Wallis test, which SciPy is slower to make by that name.
    passed = stats.mannwhitneyu(values[cases], values[~cases], use_continuity=False).pvalue < 0.05
    values = values[:, passed] + random.normal(0, 0.01, (len(values), passed.sum()))
    for rows in random.integers(len(values), size=(30, 2 * len(values) // 3)):
        LinearDiscriminantAnalysis().fit(values[rows], cases[rows])


def analysis(samples: int, features: int, device: str) -> None:
    counts, labels = simulated(samples, features)
    stages: dict[str, list[float]] = {}

    def clock(stage: str, done: int, total: int) -> None:
        stages[stage] = [*stages[stage][:1], time.perf_counter()] if done else [time.perf_counter()]

    options = {"metadata": labels, "label": "dx", "case": "CRC", "device": device}
    ours = best(lambda: oncokit.describe(counts, progress=clock, **options), 5)
    print("#", "; ".join(f"{stage} {end - start:.3f} s" for stage, (start, end) in stages.items()))
    job = f"Describe {samples:,} × {features:,}, with LEfSe"
    if device == "gpu":
        return row(job, ours)
    arrays = counts.to_numpy(), (labels == "CRC").to_numpy()
    less = best(lambda: with_scikit_bio(*arrays), 5 if samples < 1000 else 1)
    row(job, ours, "scikit-bio and SciPy, without LEfSe or any check", less, target="2×")
    with threadpool_limits(1):  # its small decompositions are slower on more
        added = best(lambda: lefse_steps(*arrays), 2)
    same = Timing(less.seconds + added.seconds)
    row("The same", ours, "those, and LEfSe from SciPy and scikit-learn", same, target="2×")


def parts(samples: int, device: str) -> None:
    xp, threads = device_namespace(device), cores()
    counts, _ = simulated(samples, 1_000)
    shares, labels = counts.div(counts.sum(axis=1), axis=0).to_numpy(), np.arange(samples) % 2
    rows = sparse.csr_array(shares)
    products = ordination.gower(ordination.bray_curtis(rows, xp, threads) ** 2)
    values = np.random.default_rng(0).standard_normal((117, 100_000))
    placed, cases = xp.asarray(values), np.arange(117) < 58
    jobs = {
        f"Bray-Curtis, {samples:,} × 1,000": lambda: ordination.bray_curtis(rows, xp, threads),
        f"PERMANOVA, {samples:,} samples": lambda: ordination.permanova(
            products, labels, 0 * labels, 999, 0, threads
        ),
        "Rank test, 117 × 100,000": lambda: mann_whitney(placed, cases, threads=threads).p,
    }
    peers: list[tuple[str, Timing | None]] = [("", None)] * 3
    if device == "cpu":
        from scipy import stats
        from skbio.diversity import beta_diversity
        from skbio.stats.distance import permanova

        distances = beta_diversity("braycurtis", shares, validate=False)
        peers = [
            ("scikit-bio", best(lambda: beta_diversity("braycurtis", shares, validate=False), 1)),
            ("scikit-bio", best(lambda: permanova(distances, labels, permutations=999), 1)),
            ("SciPy", best(lambda: stats.mannwhitneyu(values[:58], values[58:]), 1)),
        ]
    for (job, work), peer, target in zip(jobs.items(), peers, ("2×", "2×", "5×"), strict=True):
        with threadpool_limits(1):  # as in a run, where each thread calls BLAS for itself
            ours = best(work)
        row(job, ours, *peer, target=target)


def main() -> None:
    options = parser(__doc__).parse_args()
    for shape in SHAPES[options.size]:
        analysis(*shape, options.device)
    parts({"small": 200, "paper": 1_000, "large": 3_000}[options.size], options.device)
    if options.device == "gpu":
        return
    counts, labels = simulated(*SHAPES[options.size][0])
    with tempfile.TemporaryDirectory() as folder:
        counts.assign(dx=labels).to_csv(path := Path(folder) / "table.csv")
        words = "describe", path, "--label", "dx", "--case", "CRC", "--device", "cpu"
        script = "import numpy as np\n" + inspect.getsource(with_scikit_bio) + PEER
        theirs = program(sys.executable, "-c", script, path, repeats=2)
        job = f"`oncokit describe`, {len(counts):,} samples, with its report"
        row(job, command(*words), "a scikit-bio script with no figures", theirs)
    if options.size == "paper" and (five := DATA / "tables/crc-5-cohorts").exists():
        words = "describe", five / "species.tsv.gz", "--metadata", five / "metadata.tsv"
        more = "--label", "study_condition", "--case", "CRC", "--adjust", "studyID"
        row("`oncokit describe` of five studies, with its report", command(*words, *more))


if __name__ == "__main__":
    main()
