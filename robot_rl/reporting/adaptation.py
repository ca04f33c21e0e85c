"""A run of adaptation as one HTML file that loads nothing from anywhere."""

from pathlib import Path

import msgspec

from robot_rl.data.adaptation import read_adaptation
from robot_rl.data.run import RunFolder
from robot_rl.reporting.page import write_page


def write_adaptation_report(run: RunFolder) -> Path:
    paths = {when: run.evaluation(when) for when in ("before", "after")}
    scores = {when: msgspec.json.decode(path.read_bytes()) for when, path in paths.items() if path.exists()}
    return write_page(run, "adaptation.html.jinja", scores, rounds=read_adaptation(run).rounds)
