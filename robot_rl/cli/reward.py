"""The `reward` commands."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from robot_rl.jobs.reward_eval import Quality, evaluate_reward, score_recordings
from robot_rl.jobs.reward_train import train_reward
from robot_rl.reporting.wording import count_of


def run(arguments: Namespace, overrides: Mapping[str, Any], announce: Callable[[object, str], None]) -> None:
    result: object
    if arguments.command == "reward train":
        options = {
            name: getattr(arguments, name)
            for name in ("backbone", "hold_out", "reference", "teacher", "seed")
        }
        result = trained = train_reward(arguments.data, arguments.out, cameras=arguments.camera, **options)
        judged = _describe(trained.held_out) if trained.held_out else ["No episode was held out"]
        lines, broken = (
            [f"Trained on {count_of(trained.episodes, 'episode')}", *judged, f"Bundle: {trained.bundle}"],
            trained.broken,
        )
    elif arguments.command == "reward score":
        scores, broken = score_recordings(arguments.model, arguments.data, arguments.camera)
        result = {"episodes": scores, "broken": broken}
        lines = [
            f"{s.name}: progress {s.progress[0]:.2f} to {s.progress[-1]:.2f}, done {s.done[-1]:.2f}"
            for s in scores
        ]
    else:
        quality, broken = evaluate_reward(arguments.model, arguments.data, arguments.camera, arguments.video)
        result, lines = asdict(quality) | {"broken": broken}, _describe(quality)
        lines += [f"Video: {arguments.video}"] if arguments.video else []
    announce(result, "\n".join([*(f"Left out {name}: {cause}" for name, cause in broken.items()), *lines]))


def _describe(quality: Quality) -> list[str]:
    vocs = {episode.name: episode.voc for episode in quality.episodes}
    figures = {
        "VOC": quality.voc,
        "reversed VOC": quality.reversed_voc,
        "VOC-F1": quality.voc_f1,
        "done precision": quality.done_precision,
        "done recall": quality.done_recall,
        "AUROC": quality.auroc,
    }
    known = ", ".join(f"{name} {value:.3f}" for name, value in figures.items() if value is not None)
    worst = ", ".join(f"{name} ({vocs[name]:.2f})" for name in quality.worst)
    return [
        f"On {count_of(len(vocs), 'episode')} held out: {known}",
        f"Worst VOC: {worst or 'no episode succeeded'}",
    ]
