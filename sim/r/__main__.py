"""Runs the study that ``preregsim::simulate_study`` has left in the folder that is its one argument."""

import sys
from pathlib import Path

from prereg import step
from sim.r import wire
from sim.r.source import RMeasure, RSource, Session, as_truth
from sim.simulation import study
from sim.simulation.conditions import named


def main(folder: Path) -> None:
    request, saved = wire.decoded((folder / "request").read_bytes()), folder / "session"
    session = Session(
        request["rscript"], request["linked"], saved.read_bytes() if step.given().scheduler else saved
    )
    options = study.Options(
        conditions=[dict(labels) for labels in request["conditions"]],
        methods=request["methods"],
        measures={name: RMeasure(session, place) for place, name in enumerate(request["measures"], 1)},
        **request["options"],
    )
    design = named(options.conditions)
    places = {name: place for place, name in enumerate(design, 1)}
    source = RSource(session, places, as_truth(request["truth"][0]), request["reaches"])
    study.run(options, source, design)


if __name__ == "__main__":
    with study.ending_on_error():
        main(Path(sys.argv[1]))
