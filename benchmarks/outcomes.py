"""24 outcomes that share their models, beside each alone: python -m benchmarks.outcomes

Four of the months are judged, on new rows after training on 4,000. The "peer" is this library,
trained on those months alone. `python -m benchmarks.timings outcomes` has the times and sizes.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.beside_peers import main
from benchmarks.designs.months import DESIGNS, OUTCOMES, draw_months
from benchmarks.simulation import Record, train

ROWS = 4000
NEW_ROWS = 1000
JUDGED = [0, 7, 15, 23]


def run(design: str, seed: int, with_peers: bool, rows: int = ROWS) -> Iterator[Record]:
    frame = draw_months(design, rows, seed)
    new = draw_months(design, NEW_ROWS, seed + 10**6)
    together = train(frame, var_y_name=OUTCOMES)
    judged = [OUTCOMES[month] for month in JUDGED]
    alone = train(frame, var_y_name=judged, gen_share_outcomes=False)

    for month, outcome in zip(JUDGED, judged, strict=True):
        effects = new[f"tau{month}"].to_numpy()
        tables = (model.predict(new).iate(outcome=outcome) for model in (together, alone))
        yield _record("individual effects", effects, *tables)
        tables = (model.predict().ate(outcome=outcome).to_frame() for model in (together, alone))
        yield _record("average effect", frame[f"tau{month}"].mean(), *tables)


def _record(measure: str, truth, together, alone) -> Record:
    return {
        "measure": measure,
        "hit": np.mean((together.lower <= truth) & (truth <= together.upper)),
        "square": np.mean((together.estimate - truth) ** 2),
        "peer": np.mean((alone.estimate - truth) ** 2),
    }


if __name__ == "__main__":
    main("outcomes", run, list(DESIGNS))
