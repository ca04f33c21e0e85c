"""Refits of the encoder and the reward model, on a thread, so that no acknowledgement or done waits."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Event

from robot_rl.core.protocols import RewardModel
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.store import Label
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.encoder_fitter import EncoderFitter, Refit
from robot_rl.learner.episode_buffer import EpisodeBuffer
from robot_rl.learner.labelling import RewardLabeller
from robot_rl.policies.loading import fitted_part, load_fitted
from robot_rl.policies.parts import FITTED

_TICKS_AT_A_TIME = 500


class Refitter:
    """The models in use are never trained. Copies are, and then take their place on the learner's thread."""

    def __init__(
        self,
        buffer: EpisodeBuffer,
        labeller: RewardLabeller | None,
        fitter: EncoderFitter | None,
    ) -> None:
        self._buffer, self._labeller, self.fitter = buffer, labeller, fitter
        self._thread, self._stop = ThreadPoolExecutor(1, "refit"), Event()
        self._job: Future[tuple[Refit | None, RewardModel | None]] | None = None
        self._stale: deque[EpisodeKey] = deque()
        self._refit: Refit | None = None

    @property
    def fitting(self) -> bool:
        return self._job is not None

    @property
    def stale(self) -> bool:
        """Whether some episodes still have the features or labels of the models before."""
        return bool(self._stale)

    @property
    def ready(self) -> bool:
        """Whether every model has had its first fit."""
        return all(
            (not self._labeller or self._labeller.version, not self.fitter or self.fitter.encoder.fits)
        )

    def start(self, encoder: bool) -> None:
        """A refit of the reward model and, if asked, of the `encoder` before it."""
        fit_encoder = self.fitter.plan() if self.fitter and encoder else None
        fit_reward = self._labeller.plan() if self._labeller else None
        current = self.fitter.part if self.fitter else None

        def job() -> tuple[Refit | None, RewardModel | None]:
            refit = fit_encoder(self._stop) if fit_encoder else None
            if self._stop.is_set():
                return None, None
            if not fit_reward:
                return refit, None
            if refit:
                return refit, fit_reward(fitted_part(refit.encoder), refit.features, refit.anew)
            return None, fit_reward(current, {}, False)

        self._job = self._thread.submit(job)

    def ends_within(self, timeout: float | None) -> bool:
        return bool(self._job and wait([self._job], timeout).done)

    def adopt(self) -> Refit | None:
        """Put the models of a fit that has ended to use. Returns the encoder's refit, if it has one."""
        assert self._job
        (refit, model), self._job = self._job.result(), None
        if refit and self.fitter:
            self.fitter.use(refit.encoder)
        if model and self._labeller:
            self._labeller.adopt(model)
        if refit or model:
            self._mark_stale(refit)
        return refit

    def refresh(self) -> list[Label]:
        """Bring a few stale episodes up to date, and all that are running. Returns their labels."""
        labels: list[Label] = []
        episodes, ticks = self._buffer.episodes, 0
        while self._stale:
            if episode := episodes.get(key := self._stale[0]):
                if episode.outcome and ticks >= _TICKS_AT_A_TIME:
                    break
                if self._refit and self.fitter:
                    features = self.fitter.features(key, self._refit.features.pop(key, None))
                    self._buffer.rewrite(key, features)
                    if self._labeller:
                        self._labeller.rewrite(key, features)
                labels += self._labeller.label(key) if self._labeller else []
                ticks += len(episode.rows)
            self._stale.popleft()
        return labels

    def parts(self) -> dict[str, Part]:
        reward = self._labeller.parts() if self._labeller else {}
        return reward | ({FITTED: self.fitter.part} if self.fitter else {})

    def restore(self, saved: Bundle) -> None:
        if self.fitter and FITTED in saved.parts:
            self.fitter.restore(load_fitted(saved))
            self._mark_stale(Refit(self.fitter.encoder, {}, {}))
        if self._labeller and "reward" in saved.parts:
            self._labeller.restore(saved)

    def close(self) -> None:
        """A fit that is under way is dropped."""
        self._stop.set()
        self._thread.shutdown()
        self._job = None

    def _mark_stale(self, refit: Refit | None) -> None:
        episodes, self._refit = self._buffer.episodes, refit
        self._stale = deque(sorted(episodes, key=lambda key: episodes[key].outcome is not None))
