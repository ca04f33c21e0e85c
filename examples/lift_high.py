"""A task from outside the package: `pick`, but the cube has to reach 15 cm."""

from robot_rl.sim.pick import Pick, PickTruth


class LiftHigh(Pick):
    def succeeded(self, truth: PickTruth) -> bool:
        return bool(truth.held and truth.cube[2] > 0.15)
