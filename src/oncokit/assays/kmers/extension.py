"""From significant k-mers to short markers, and through the reads that hit them to long ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oncokit.assays.kmers import budget
from oncokit.assays.kmers.samples import CHUNK, Sample
from oncokit.assays.kmers.testing import NOMINAL, STEPS, Screen, score_of, significance
from oncokit.compute.arrays import to_host
from oncokit.compute.site import Arrays, Site
from oncokit.io.reads import OTHER, Reads, read_chunks
from oncokit.sequence import cleaning
from oncokit.sequence.assembly import assemble
from oncokit.sequence.counting import Workspace, open_counter
from oncokit.sequence.index import KeyIndex
from oncokit.sequence.kmers import kmers_at

SHORTEST = 10  # k-mers in a short marker
MOST_SEEDS = 2_000_000  # k-mers in each class's short markers, with room for their flanks
FLANKS = 300
MOST_NODES = 4_000_000
SIGNIFICANT_SHARE = 1 / 3  # of a long marker's k-mers
SIGNS = (1, -1)
NEEDS = 600 << 20  # bytes, at those limits


def short_markers(screen: Screen, task: tuple[int, int], site: Site) -> Arrays:
    """The threshold, and each class's seeds: the k-mers of its short markers."""
    contrast, tested = task
    threshold, histogram = significance(screen, contrast, tested)
    at_least = np.append(np.cumsum(histogram[::-1])[::-1], 0)
    cut = max(threshold, min(int(np.argmax(at_least <= MOST_NODES)), len(histogram) - 1))
    strong = np.concatenate([s[np.abs(s["score"]) >= cut] for s in screen.scores(contrast)])
    strong = strong[np.argsort(strong["kmer"])]
    limited, shorts, seeds = cut > threshold, 0, {}
    for sign in SIGNS:
        own = strong[strong["score"] * sign > 0]
        kmers, scores = np.ascontiguousarray(own["kmer"]), np.abs(own["score"])
        contigs = assemble(kmers, scores, screen.tables[0].k, scores > 0, SHORTEST)
        paths = sorted((c.nodes for c in contigs), key=lambda nodes: -scores[nodes].sum())
        room = np.cumsum([0, *(len(nodes) + FLANKS for nodes in paths)]) < MOST_SEEDS
        chosen = np.concatenate([np.zeros(0, int), *paths[: room.sum()]])
        seeds[f"seeds{sign}"] = np.sort(kmers[chosen])
        limited, shorts = limited or int(room.sum()) < len(paths), shorts + len(paths)
    steps = np.arange(0, len(at_least), STEPS // 50)
    facts = {"threshold": threshold, "significant": at_least[threshold], "short": shorts}
    facts |= {
        "limited": limited,
        "top_score": len(histogram) - 1,
        "curve": [steps, at_least[steps]],
    }
    return seeds | {name: np.array(value) for name, value in facts.items()}


def _hitting(reads: Reads, seeds: KeyIndex, k: int, site: Site) -> Reads:
    hits = to_host(site.xp.flatnonzero(seeds.find(kmers_at([reads.codes], k, site.xp)) >= 0))
    rows = np.flatnonzero(np.diff(np.searchsorted(hits, reads.offsets)))
    sizes = np.diff(reads.offsets)[rows]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    places = np.repeat(reads.offsets[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
    return Reads(reads.codes[places], offsets)


def recruit(shared: tuple[np.ndarray, int, Path], task: tuple[int, Sample], site: Site) -> Arrays:
    """Set a sample's reads that hold any of the seeds aside, in a file of `.npy` arrays."""
    (seeds, k, folder), (number, sample) = shared, task
    index = budget.shared_by_tasks(site, folder, lambda: KeyIndex(site.xp.asarray(seeds)))
    size = CHUNK if site.xp is np else 16 * CHUNK
    with (folder / f"reads-{number}.bin").open("wb") as file:
        for path in sample.files:
            for reads in read_chunks(path, size=size, overlap=k - 1):
                if len(found := _hitting(reads, index, k, site)):
                    np.save(file, found.codes)
                    np.save(file, found.offsets)
    return {}


def _recruited(folder: Path, samples: np.ndarray) -> Iterator[Reads]:
    for number in samples:
        with (folder / f"reads-{number}.bin").open("rb") as file:
            while file.peek(1):
                yield Reads(np.load(file), np.load(file))


def _graph(
    screen: Screen, samples: np.ndarray, seeds: np.ndarray, site: Site, space: Workspace
) -> tuple[np.ndarray, np.ndarray]:
    """The k-mers, ascending, that recur in these samples' reads that hold seeds; and counts."""
    k, index = screen.tables[0].k, KeyIndex(site.xp.asarray(seeds))
    bases = sum((screen.folder / f"reads-{number}.bin").stat().st_size for number in samples)
    partitions = budget.partitions_for(bases, 1, site.device, space.memory)
    kmers, counts, floor = np.zeros(0, np.uint64), np.zeros(0, np.uint32), 2
    with open_counter(k, partitions, space) as counter:
        reads = _recruited(screen.folder, samples)
        counter.add([(_hitting(each, index, k, site).codes for each in reads)])
        for partition in range(partitions):
            more, seen = map(to_host, counter.partition(partition))
            kmers = np.append(kmers, more[seen >= floor])
            counts = np.append(counts, seen[seen >= floor])
            if len(kmers) > MOST_NODES:  # deep coverage, at which even errors recur
                floor = int(np.partition(counts, -MOST_NODES - 1)[-MOST_NODES - 1]) + 1
                kmers, counts = kmers[counts >= floor], counts[counts >= floor]
    order = np.argsort(kmers)
    return kmers[order], counts[order]


@dataclass(frozen=True, eq=False)
class Extension:
    """One contrast's work. `seeds` are in the order of `SIGNS`."""

    contrast: int
    threshold: int
    seeds: Sequence[np.ndarray]
    min_length: int


def long_markers(screen: Screen, task: Extension, site: Site) -> Arrays:
    """Clean markers: codes end to end, their signs and median scores, and what was dropped."""
    k, found = screen.tables[0].k, []
    dropped = dict.fromkeys(("short", "weak", "adapter", "low_complexity", "redundant"), 0)
    for sign, seeds in zip(SIGNS, task.seeds, strict=True):
        if not len(seeds):
            continue
        samples = screen.contrasts[task.contrast].samples(cases=sign > 0)
        kmers, support = _graph(screen, samples, seeds, site, budget.workspace(site, screen.folder))
        index, scores = KeyIndex(kmers), np.zeros(len(kmers) + 1, np.int32)
        for scored in screen.scores(task.contrast):
            scores[index.find(np.ascontiguousarray(scored["kmer"]))] = scored["score"] * sign
        seeded = KeyIndex(seeds).find(kmers) >= 0
        for contig in assemble(kmers, support, k, seeded, SHORTEST):
            own = scores[contig.nodes]
            low, high = _enriched_span(own, support[contig.nodes], task.threshold, k)
            fault = "short"
            if high - low >= task.min_length:
                low, high, fault = _clean_span(contig.codes, low, high)
            inside = own[low : max(high - k + 1, low + 1)]
            if high - low >= task.min_length:
                strong = np.mean(inside >= task.threshold) >= SIGNIFICANT_SHARE
                fault = "" if strong else "weak"
            if fault:
                dropped[fault] += 1
            else:
                found.append((_canonical(contig.codes[low:high]), sign, np.median(inside)))
    repeats = cleaning.redundant([codes for codes, *_ in found])
    found = [marker for marker, repeat in zip(found, repeats, strict=True) if not repeat]
    dropped["redundant"] = int(repeats.sum())
    joined = [np.append(codes, np.uint8(OTHER)) for codes, *_ in found]
    return {
        "codes": np.concatenate([np.zeros(0, np.uint8), *joined]),
        "signs": np.array([sign for _, sign, _ in found], np.int64),
        "scores": np.array([score for *_, score in found], np.float64),
        **{f"dropped_{name}": np.array(count) for name, count in dropped.items()},
    }


def _enriched_span(
    scores: np.ndarray, support: np.ndarray, threshold: int, k: int
) -> tuple[int, int]:
    """The bases from the first significant k-mer to the last, and on while k-mers lean that way.

    Where well-covered sequence goes on beyond an end, the marker is an insertion in a genome that
    both classes have, and its last k - 1 bases are that genome's.
    """
    significant = np.flatnonzero(scores >= threshold)
    flat = np.flatnonzero(scores < min(score_of(NOMINAL), threshold))
    before = int(flat[flat < significant[0]].max(initial=-1))
    after = int(flat[flat > significant[-1]].min(initial=len(scores)))
    typical = np.median(support[before + 1 : after])
    joined = [0 <= at < len(scores) and 2 * int(support[at]) >= typical for at in (before, after)]
    return before + 1 + joined[0] * (k - 1), after + (not joined[1]) * (k - 1)


def _clean_span(codes: np.ndarray, low: int, high: int) -> tuple[int, int, str]:
    """The longest part with no adapter, less its repetitive ends; and why it is short, if it is."""
    adapters = cleaning.adapter_bases(codes)[low:high]
    cuts = np.concatenate([[-1], np.flatnonzero(adapters), [high - low]])
    longest = np.diff(cuts).argmax()
    low, high = low + cuts[longest] + 1, low + cuts[longest + 1]
    varied = np.flatnonzero(~cleaning.low_complexity_bases(codes[low:high]))
    fault = "adapter" if adapters.any() else "low_complexity"
    if 2 * len(varied) <= high - low:
        return low, low, fault
    return low + varied[0], low + varied[-1] + 1, fault


def _canonical(codes: np.ndarray) -> np.ndarray:
    return min(codes, 3 - codes[::-1], key=lambda strand: strand.tobytes())
