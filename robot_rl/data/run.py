"""Where things are in a run's folder. See docs/formats.md."""

from dataclasses import dataclass
from pathlib import Path

from robot_rl.core.errors import InputError


@dataclass(frozen=True)
class RunFolder:
    """Names every file and folder that a run writes under its `root`, and creates none of them."""

    root: Path

    @property
    def recipe(self) -> Path:
        return self.root / "recipe.toml"

    @property
    def store(self) -> Path:
        return self.root / "episodes.sqlite"

    @property
    def spool(self) -> Path:
        return self.root / "spool"

    @property
    def pictures(self) -> Path:
        return self.root / "pictures"

    @property
    def bundle(self) -> Path:
        return self.root / "bundle"

    @property
    def pretrained(self) -> Path:
        return self.root / "pretrained"

    @property
    def demonstrations(self) -> Path:
        return self.root / "demonstrations"

    @property
    def base(self) -> Path:
        return self.root / "base"

    @property
    def defaults(self) -> Path:
        return self.root / "defaults.json"

    @property
    def checkpoint(self) -> Path:
        return self.root / "checkpoint"

    @property
    def previous(self) -> Path:
        return self.root / "previous"

    @property
    def damaged(self) -> Path:
        return self.root / "damaged"

    @property
    def best(self) -> Path:
        return self.root / "best"

    @property
    def tensorboard(self) -> Path:
        return self.root / "tensorboard"

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"

    @property
    def adaptation(self) -> Path:
        return self.root / "adaptation.json"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    def evaluation(self, when: str) -> Path:
        return self.root / f"{when}.json"

    def video(self, when: str) -> Path:
        return self.root / f"{when}.mp4"

    def require_store(self) -> None:
        if not self.store.is_file():
            raise InputError(f"{self.root} is not a run: it has no {self.store.name}")
