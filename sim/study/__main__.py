"""The flagship's one step. It starts only inside a run whose folder verifies."""

import sys
from pathlib import Path

from prereg import gate
from prereg.errors import PreregError


def main() -> None:
    admitted = gate.admit(Path(__file__).resolve().parents[2])

    import numpy as np
    from threadpoolctl import threadpool_limits

    from sim.study import run_all

    # A statistic that too few replications leave undefined is an empty cell, on which every check fails.
    with np.errstate(all="ignore"), threadpool_limits(1):
        run_all.run(admitted, Path("results"))


if __name__ == "__main__":
    try:
        main()
    except PreregError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        sys.exit(f"{error}. Put that right, and run again to resume.")
