"""A run of adaptation as one HTML file that loads nothing from anywhere."""

import base64
from pathlib import Path

import jinja2
import msgspec

from robot_rl.data.adaptation import read_adaptation
from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder


def write_adaptation_report(run: RunFolder) -> Path:
    stages = {
        when: {
            "evaluation": msgspec.json.decode(run.evaluation(when).read_bytes()),
            "video": base64.b64encode(video.read_bytes()).decode() if video.exists() else None,
        }
        for when in ("before", "after")
        for video in [run.video(when)]
        if run.evaluation(when).exists()
    }
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template("adaptation.html.jinja").render(
        name=run.root.resolve().name,
        rounds=read_adaptation(run).rounds,
        stages=stages,
        recipe=run.recipe.read_text("utf-8-sig"),
    )
    write_atomically(run.report, page.encode())
    return run.report
