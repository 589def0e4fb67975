"""The flagship's one step. It starts only inside a run whose folder verifies."""

import sys
from pathlib import Path

from prereg import gate
from prereg.errors import PreregError


def main() -> None:
    admitted = gate.admit(Path(__file__).resolve().parents[2])

    from threadpoolctl import threadpool_limits

    from sim import engine
    from sim.study import analysis, campaigns, pipelines, settings
    from sim.study.analysis import tables

    plan = settings.read(admitted.protocol.study, admitted.is_pilot)
    declared = campaigns.declare(plan, admitted.seed)
    pipelines.compile_kernels(plan)
    results = engine.run(declared, admitted.seed, Path("results/raw"))
    with threadpool_limits(1):
        for name, rows in analysis.analyse(tables.Run(plan, admitted.seed, results)).items():
            tables.write(Path(f"results/tables/{name}.csv"), rows)


if __name__ == "__main__":
    try:
        main()
    except PreregError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        sys.exit(f"{error}. Put that right, and run again to resume.")
