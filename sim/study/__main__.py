"""The flagship's one step. It starts only inside a run whose folder verifies."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from prereg import gate
from prereg.errors import PreregError


def main() -> None:
    admitted = gate.admit(Path(__file__).resolve().parents[2])

    import numpy as np
    from threadpoolctl import threadpool_limits

    from sim import engine
    from sim.study import analysis, campaigns, pipelines, settings
    from sim.study.analysis import tables
    from sim.study.beyond import analysis as further_analysis
    from sim.study.beyond import campaigns as further_campaigns

    plan = settings.read(admitted.protocol.study, admitted.is_pilot)
    # Freshly compiled code and the same code loaded from numba's cache are linked differently, and differ
    # in their last bits. Compiling in a process of its own leaves this one and every worker loading it.
    with ProcessPoolExecutor(1, get_context("spawn")) as compiler:
        compiled = compiler.submit(pipelines.compile_kernels, plan)
        declared = campaigns.declare(plan, admitted.seed)
        further = further_campaigns.declare(plan, admitted.seed)
        compiled.result()
    # A statistic that too few replications leave undefined is an empty cell, on which every check fails.
    with np.errstate(all="ignore"), threadpool_limits(1):
        results = engine.run([*declared, *further], admitted.seed, Path("results"))
        replication = tables.Run(plan, admitted.seed, {c.name: results[c.name] for c in declared})
        # These conditions depend on the results so far. They are too few to be worth starting workers for.
        chosen = further_campaigns.confirmation(tables.Run(plan, admitted.seed, results))
        results |= engine.run([chosen], admitted.seed, Path("results"), jobs=1)
        found = analysis.analyse(replication) | further_analysis.analyse(
            tables.Run(plan, admitted.seed, results), [c.name for c in (*further, chosen)]
        )
        for name, rows in found.items():
            tables.write(Path(f"results/tables/{name}.csv"), rows)


if __name__ == "__main__":
    try:
        main()
    except PreregError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        sys.exit(f"{error}. Put that right, and run again to resume.")
