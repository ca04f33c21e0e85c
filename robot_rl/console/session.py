"""An operator's session as a state machine. It is pure: `runtime.panel` does the waiting and showing.

    IDLE ─▶ AWAITING_RESET ─▶ RESETTING ─▶ AWAITING_START ─▶ RUNNING ─▶ AWAITING_VERDICT ─▶ IDLE

A person's Start ends each of the first two waits, and a wait that nobody needs is skipped. After the
last episode a person has FINISHED, in which verdicts can still be changed. STOPPED is final.

In unattended practice a person's Start in AWAITING_HANDOVER leaves the robot alone. It then waits for
nobody, until the job calls for a person and that phase comes again.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto


class Phase(Enum):
    """Where the session is. The robot is moved only while RESETTING and RUNNING."""

    IDLE = auto()
    AWAITING_RESET = auto()
    RESETTING = auto()
    AWAITING_START = auto()
    RUNNING = auto()
    AWAITING_VERDICT = auto()
    FINISHED = auto()
    STOPPED = auto()
    AWAITING_HANDOVER = auto()


class Button(Enum):
    """What the operator says. The values are the console's verbs."""

    START = "start"
    PAUSE = "pause"
    STOP = "stop"
    SUCCESS = "success"
    FAILURE = "failure"
    DISCARD = "discard"
    RESET = "reset"


class Event(Enum):
    """What the job says."""

    EPISODE_WANTED = auto()
    EPISODE_WITHDRAWN = auto()
    """A changed verdict has made an episode needless before it began."""
    RESET_DONE = auto()
    VERDICT_WANTED = auto()
    EPISODE_ENDED = auto()
    EPISODE_FAULTED = auto()
    JOB_DONE = auto()
    JOB_REOPENED = auto()
    HANDOVER_WANTED = auto()
    """The robot could practise alone, or go on doing so, once the operator has seen to the scene."""
    OPERATOR_WANTED = auto()
    """It may no longer practise alone."""


_MOST_FAULTS = 3


@dataclass(frozen=True)
class SessionState:
    """All that decides whether the robot may move, and how an episode has ended."""

    attended: bool
    """The operator is a person, who starts each episode and judges it."""
    simulated: bool
    may_reset: bool
    """Whether the next reset may begin without a Start."""
    phase: Phase = Phase.IDLE
    paused: bool = False
    stopping: bool = False
    """Stop was pressed. An episode that is under way is still ended in good order."""
    ending: Button | None = None
    """How the operator ended the present episode, or else the last one."""
    faults: int = 0
    """Episodes in a row that a fault has spoiled."""
    alone: bool = False
    """The operator has left the robot to unattended practice."""

    @property
    def person_present(self) -> bool:
        return self.attended and not self.alone

    @property
    def in_episode(self) -> bool:
        return self.phase in (Phase.RUNNING, Phase.AWAITING_VERDICT)

    @property
    def waiting(self) -> bool:
        """Whether only the operator can make it go on."""
        if self.phase is Phase.AWAITING_VERDICT:
            return not (self.ending or self.stopping)
        waits = Phase.AWAITING_RESET, Phase.AWAITING_START, Phase.AWAITING_HANDOVER, Phase.FINISHED
        return self.phase in waits

    @property
    def gives_up(self) -> bool:
        """Faults keep coming, and nobody is there to mend their cause, or to be called."""
        return self.faults >= _MOST_FAULTS and not (self.attended or self.alone)


def initial_state(attended: bool, simulated: bool, resumed: bool) -> SessionState:
    """A reset moves a real robot, so each waits for a person's Start. After a resume even a script's does."""
    return SessionState(attended, simulated, may_reset=simulated or not (attended or resumed))


def transition(state: SessionState, event: Button | Event) -> SessionState:
    """The state after `event`. One that means nothing in this phase changes nothing."""
    state = _pressed(state, event) if isinstance(event, Button) else _happened(state, event)
    return replace(state, phase=Phase.STOPPED) if state.stopping and not state.in_episode else state


def _pressed(state: SessionState, button: Button) -> SessionState:
    match button:
        case Button.START if state.phase is Phase.AWAITING_HANDOVER:
            return replace(state, phase=Phase.IDLE, paused=False, alone=True, may_reset=True, faults=0)
        case Button.START:
            following = {
                Phase.AWAITING_RESET: Phase.RESETTING,
                Phase.AWAITING_START: Phase.RUNNING,
                Phase.FINISHED: Phase.IDLE,
            }
            return replace(state, phase=following.get(state.phase, state.phase), paused=False)
        case Button.PAUSE:
            return replace(state, paused=True)
        case Button.STOP:
            return replace(state, stopping=True)
    return replace(state, ending=state.ending or button) if state.in_episode else state


def _happened(state: SessionState, event: Event) -> SessionState:
    match state.phase, event:
        case Phase.IDLE, Event.EPISODE_WANTED:
            return replace(state, phase=Phase.RESETTING if state.may_reset else Phase.AWAITING_RESET)
        case Phase.RESETTING, Event.RESET_DONE:
            return replace(
                state, phase=Phase.AWAITING_START if state.person_present else Phase.RUNNING, ending=None
            )
        case (
            Phase.AWAITING_RESET | Phase.RESETTING | Phase.AWAITING_START | Phase.RUNNING,
            Event.EPISODE_WITHDRAWN,
        ):
            return replace(state, phase=Phase.IDLE)
        case Phase.RUNNING, Event.VERDICT_WANTED if state.person_present:
            return replace(state, phase=Phase.AWAITING_VERDICT)
        case Phase.RUNNING | Phase.AWAITING_VERDICT, Event.EPISODE_ENDED | Event.EPISODE_FAULTED:
            faults = state.faults + 1 if event is Event.EPISODE_FAULTED else 0
            may_reset = state.simulated or not state.person_present
            return replace(state, phase=Phase.IDLE, may_reset=may_reset, faults=faults)
        case Phase.IDLE, Event.JOB_DONE if state.attended:
            return replace(_attended_again(state), phase=Phase.FINISHED)
        case Phase.IDLE, Event.HANDOVER_WANTED if state.attended:
            return replace(_attended_again(state), phase=Phase.AWAITING_HANDOVER)
        case Phase.IDLE, Event.HANDOVER_WANTED:
            return replace(state, alone=True, faults=0)
        case Phase.IDLE | Phase.AWAITING_HANDOVER, Event.OPERATOR_WANTED:
            return replace(_attended_again(state), phase=Phase.IDLE)
        case Phase.FINISHED, Event.JOB_REOPENED:
            return replace(state, phase=Phase.IDLE)
    return state


def _attended_again(state: SessionState) -> SessionState:
    return replace(state, alone=False, may_reset=state.simulated or (state.may_reset and not state.attended))
