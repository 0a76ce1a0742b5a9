"""Wide and slow tables: the gap that the default proves, and its repair beside the heuristics'.

python benchmarks/wide.py --data FOLDER                      # each target, for at most 60 s
python benchmarks/wide.py --data FOLDER --group heuristics   # beside bcd and alternating
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import real

import exactrepair as er

GAP = 1e-4
# Shape, kind and cost of a seeded table with every column free; the gap wanted; the seconds.
SEEDED = [
    ((2, 400, 1), "dense", "hamming", GAP, 5),
    ((2, 2000, 1), "dense", "hamming", GAP, 5),
    ((2, 2000, 1), "dense", "absolute", GAP, 5),
    ((25, 25, 4), "smooth", "hamming", 0.1, 60),
    ((25, 25, 4), "smooth", "absolute", 0.1, 60),
]
TEXTBOOK = {"crimtab-hamming": 0.08, "crimtab-absolute": 0.02, "Yamaguchi87-absolute": GAP}
ADULT_GAP = 0.005


def targets(folder: Path | None) -> Iterator[tuple[str, er.Problem, float, float]]:
    for shape, kind, cost, gap, seconds in SEEDED:
        name = f"{' × '.join(map(str, shape))}, {kind}, {cost}"
        yield name, er.datasets.random_problem(shape, kind, cost), gap, seconds
    if folder is not None:
        textbook = real.textbook(folder)
        yield from ((name, textbook[name], gap, 60) for name, gap in TEXTBOOK.items())
        yield "Adult, every column free", real.problem(folder, "adult"), ADULT_GAP, 60


def gaps(folder: Path | None) -> str:
    """Each run stops at the gap that is wanted."""
    rows = []
    for name, problem, gap, seconds in targets(folder):
        result = er.solve(problem, gap=gap, time_limit=seconds, threads=1)
        closed_form = er.solve(problem, "bcd", threads=1, sweeps=1, polish=False).bound
        figures = [
            f"{result.cost:.6f}",
            f"{1 - closed_form / result.cost:.1%}",
            f"{result.gap:.2%}",
        ]
        met = "yes" if result.status == "optimal" else "no"
        rows.append([name, f"{gap:.2%}", seconds, *figures, f"{result.seconds:.1f}", met])
    header = ["instance", "gap wanted", "within s", "cost", "closed form's gap", "gap proved"]
    return real.markdown([*header, "seconds", "met"], rows)


def heuristics(folder: Path | None, seconds: float) -> str:
    """The heuristics have a tenth of the time, and should find nothing cheaper."""
    rows = []
    for name, problem, _, _ in targets(folder):
        cost = er.solve(problem, time_limit=seconds, threads=1).cost
        others = [_cost(problem, method, seconds / 10) for method in ("bcd", "alternating")]
        met = all(other is None or cost * (1 - GAP) <= other for other in others)
        excess = ["none" if other is None else f"{other / cost - 1:+.2%}" for other in others]
        rows.append([name, f"{cost:.6f}", *excess, "yes" if met else "no"])
    return real.markdown(
        ["instance", f"cost at {seconds:g} s", "`bcd`", "`alternating`", "met"], rows
    )


def _cost(problem: er.Problem, method: str, seconds: float) -> float | None:
    try:
        return er.solve(problem, method, time_limit=seconds, threads=1).cost
    except er.TooLargeError:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    real.add_data_option(parser)
    parser.add_argument("--group", choices=["gaps", "heuristics"], default="gaps")
    parser.add_argument(
        "--limit", type=float, default=2, help="the default's seconds, for heuristics"
    )
    options = parser.parse_args()
    for shape in ((3, 3, 2), (26, 25, 1)):  # Compile, so that no run below pays for it.
        er.solve(er.datasets.random_problem(shape), gap=0.1, time_limit=None)
    print(
        gaps(options.data) if options.group == "gaps" else heuristics(options.data, options.limit)
    )


if __name__ == "__main__":
    main()
