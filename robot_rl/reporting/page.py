"""What every report has: its template, the evaluations with their videos, and the recipe."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder


def write_page(run: RunFolder, template: str, evaluations: Mapping[str, Any], **values: Any) -> Path:
    """`evaluations` go by `before` and `after`. The other `values` are the template's own."""
    stages = {
        when: {
            "evaluation": evaluation,
            "video": embedded(run.video(when).read_bytes()) if run.video(when).exists() else None,
        }
        for when, evaluation in evaluations.items()
    }
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template(template).render(
        name=run.root.resolve().name, stages=stages, recipe=run.recipe.read_text("utf-8-sig"), **values
    )
    write_atomically(run.report, page.encode())
    return run.report


def embedded(content: bytes) -> str:
    """For a `data:` address."""
    return base64.b64encode(content).decode()
