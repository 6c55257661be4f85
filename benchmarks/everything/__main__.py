"""Times every feature through the library, the command line and HTTP, and prints Markdown tables.

By default it runs `sizes` and `shapes`, on one thread. Each call is timed once, after a small one has loaded
its kernels. Commands run inside this process, so that `start-up` holds what starting one costs. Memory is
the peak above where the call began, and needs Linux.
"""

import argparse
import warnings
from contextlib import ExitStack
from functools import cache

from threadpoolctl import threadpool_limits

from benchmarks.everything.extremes import EXTREMES
from benchmarks.everything.features import FEATURES, SHAPED, SHAPES, Study
from benchmarks.everything.measuring import cost, measure, print_head, print_row
from benchmarks.everything.ratios import RATIOS

MODES = EXTREMES | RATIOS
WARM_UP = 150
#: Below this many MB, a ratio of peaks would be the allocator's noise.
LEAST_MEMORY = 5


@cache
def warm_up(feature, interface):
    with Study(WARM_UP) as small:
        FEATURES[feature][interface](small)()


def sizes(options):
    names = [f"{n:,} people" for n in options.sizes]
    print_head("Feature", "Through", *names, "Last step: time", "Last step: memory")
    with ExitStack() as stack:
        studies = [stack.enter_context(Study(n)) for n in options.sizes]
        for feature in options.features:
            for interface, prepare in FEATURES[feature].items():
                if interface in options.interfaces:
                    warm_up(feature, "library" if feature in SHAPED else interface)
                    costs = [measure(prepare(study)) for study in studies]
                    print_row(feature, interface, *(cost(*each) for each in costs), *growth(costs))


def growth(costs):
    if len(costs) < 2:
        return "", ""
    (seconds, memory), (more_seconds, more_memory) = costs[-2:]
    ratio = f"{more_memory / memory:.1f} x" if memory >= LEAST_MEMORY else f"from under {LEAST_MEMORY} MB"
    return f"{more_seconds / seconds:.1f} x", ratio


def shapes(options):
    features, n = [each for each in SHAPED if each in options.features], options.n or 400
    if not features:
        return
    print_head("Shape", "Patients", *features)
    for feature in features:
        warm_up(feature, "library")
    for shape in options.shapes:
        with Study(max(n, SHAPES[shape].get("n_levels", 0)), **SHAPES[shape]) as study:
            costs = [cost(*measure(FEATURES[each]["library"](study))) for each in features]
            print_row(shape, f"{study.n:,}", *costs)


def main():
    tables, interfaces = {"sizes": sizes, "shapes": shapes}, ["library", "command", "http"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everything", description=__doc__)
    parser.add_argument("mode", nargs="?", choices=[*tables, *MODES])
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--interfaces", nargs="+", choices=interfaces, default=interfaces)
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 1000, 10_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--n", type=int, help="the patients of any mode but sizes")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        if options.mode in MODES:
            MODES[options.mode](*filter(None, [options.n]))
        else:
            for mode in [options.mode] if options.mode else tables:
                tables[mode](options)


if __name__ == "__main__":
    main()
