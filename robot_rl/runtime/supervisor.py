"""What the control loop sees of a session while an episode runs: the operator's hand, verdict and display."""

import time
from collections.abc import Callable
from dataclasses import replace

from robot_rl.actor.curriculum import Start, StartStateCurriculum
from robot_rl.actor.episode import Episode, TickInfo
from robot_rl.console.session import Button, Event
from robot_rl.console.state import LearnerHealth, TeleopMessage
from robot_rl.console.takeover import steering
from robot_rl.core.protocols import Steered, Teleop
from robot_rl.core.types import Array, Observation, TeleopInput
from robot_rl.runtime.panel import Panel
from robot_rl.runtime.prompts import episode_prompt
from robot_rl.runtime.readiness import inference_trouble
from robot_rl.runtime.robot import RobotRuntime

_VERDICTS = {Button.SUCCESS: True, Button.FAILURE: False}


class EpisodeSupervisor:
    """To the loop it is the `Teleop` and the `Supervisor`. Everything here runs on the loop's thread."""

    def __init__(
        self, runtime: RobotRuntime, panel: Panel, teleop: Teleop | None, curriculum: StartStateCurriculum
    ) -> None:
        self._runtime, self._console, self._panel = runtime, runtime.console, panel
        self._teleop, self._curriculum = teleop, curriculum
        self._attended = getattr(teleop, "attended", False)
        self._steered = runtime.robot if isinstance(runtime.robot, Steered) else None
        self.on_tick: Callable[[Episode, TickInfo], None] = lambda episode, info: None
        self.suspended = self.discarded = self.interrupted = False
        self.robot_ended = False
        """Whether the robot itself ended the last episode, and so needs a reset."""

    def expect(self, episode: Episode, start: Start, wanted: Callable[[], bool]) -> None:
        """The next to `begin`, if it is still `wanted` by then."""
        self._episode, self._start, self._wanted = episode, start, wanted

    def stopped(self) -> bool:
        return self._console.stopped

    def begin(self, seed: int, demonstrate: bool) -> None:
        start, panel = self._start, self._panel
        self._index, self._alone_since = 0, 0
        self._command: Array | None = None
        self._leading = start.guided if self._runtime.recipe.help.guide == "operator" else 0
        self._console.picture = {} if self._episode.roll_in else start.picture or {}
        self._fetching = bool(self._console.picture)
        panel.show(episode=self._episode.number, demonstration=demonstrate, tick=0, progress=[], takeovers=[])
        panel.show(prompt=self._prompt(), terminated=False)
        panel.advance(Event.RESET_DONE, self._wanted)
        self._runtime.view.instruction = self._episode.backward or panel.instruction
        panel.show(call="")
        panel.takeover.release()
        if self._teleop and self._device_present:
            self._teleop.begin(seed, demonstrate or self._leading > 0)

    def poll(self, observation: Observation) -> TeleopInput:
        panel = self._panel
        panel.obey()
        if self._teleop and self._leading and self._index >= self._leading:
            self._leading = 0
            self._teleop.begin(self._episode.seed, False)
        device = self._teleop.poll(observation) if self._teleop and self._device_present else TeleopInput()
        if not self._attended and self._index < len(self._episode.roll_in):
            device = TeleopInput()  # A script would correct the attempt that is being repeated.
        if not self._attended and self._episode.test:
            device = replace(device, action=None)
        hand, showing = self._console.hand(time.monotonic()), self._episode.demonstration or self._leading > 0
        if self._steered:
            self._steered.steer(steering(hand, device))
            hand, device = (
                TeleopMessage(engaged=False),
                TeleopInput(end_episode=device.end_episode, lost=device.lost),
            )
        action = panel.takeover.choose(hand, device, observation.state, showing, self._command)
        self._fetching &= action is None
        held = self._why_held(action is not None, showing or self._fetching)
        if panel.state.paused:
            panel.takeover.release()
        self.suspended = bool(held)
        panel.show(held=held, device_lost=device.lost)
        if self._runtime.clock.lockstep and (held or hand.engaged):
            time.sleep(1 / self._console.rate_hz)  # A person lives in real time.
        return TeleopInput(None if held else action, device.end_episode or panel.cut_short)

    def saw(self, info: TickInfo) -> None:
        status, actor, link = self._console.status, self._panel.actor, self._panel.link
        self._console.images, self._command = info.observation.images, info.command
        self._curriculum.note(info)
        self.robot_ended = bool(info.observation.ended)
        self.on_tick(self._episode, info)
        if info.index is not None:
            self._index = info.index + 1
        if info.control != "policy":
            self._alone_since = self._index
        judged = link.assessments if link and self._index > 1 else []
        policy_stack = actor.policy_stack if actor else None
        self._panel.show(
            tick=self._index,
            control=info.control,
            terminated=info.terminated,
            violations=info.violations,
            instruction=info.observation.instruction,
            takeovers=status.takeovers + [self._index - 1] * (info.control == "human"),
            progress=[(each.index, round(each.progress, 3)) for each in judged[:: 1 + len(judged) // 200]],
            alarm=self._curriculum.alarm([each for each in judged if each.index >= self._alone_since]),
            prompt=self._prompt(),
            inference=policy_stack.base.mode if policy_stack else "",
            delay_ticks=policy_stack.base.latency if policy_stack else None,
            late_ticks=actor.late_ticks if actor else 0,
            learner=LearnerHealth(*link.health()) if link else None,
        )

    def verdict(self) -> bool | None:
        self._console.picture, panel, verdict = {}, self._panel, None
        if self._teleop and not (panel.cut_short or panel.state.alone):
            verdict = self._teleop.verdict()
            if verdict is None:
                panel.update(Event.VERDICT_WANTED)
                panel.wait()
        ending = panel.state.ending
        self.discarded = ending is Button.DISCARD
        self.interrupted = ending is Button.RESET or self._console.stopped
        return _VERDICTS.get(ending, verdict) if ending else verdict

    def close(self) -> None:
        pass

    @property
    def _device_present(self) -> bool:
        """A person's device can take over at any time. A scripted operator that has left sees nothing."""
        return self._attended or not self._panel.state.alone

    def _why_held(self, driven: bool, expected: bool) -> str:
        if self._panel.state.paused:
            return "Paused"
        if self._panel.takeover.lost:
            return "The input was lost during a takeover. Take over again, or resume"
        if driven:
            return ""
        return "Waiting for you to drive" if expected else inference_trouble(self._panel.actor)

    def _prompt(self) -> str:
        return episode_prompt(
            self._episode, bool(self._console.picture), self._leading / self._console.rate_hz
        )
