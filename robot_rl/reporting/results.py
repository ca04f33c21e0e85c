"""The files that describe a run's bundle as it was when `train` last ended."""

from robot_rl.data.run import RunFolder


def withdraw_results(run: RunFolder) -> None:
    """The bundle is about to change, so they would no longer be true."""
    for path in (run.summary, run.evaluation("after"), run.video("after"), run.report):
        path.unlink(missing_ok=True)
