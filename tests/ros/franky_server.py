"""franky-sim, whose time can be read and which can have a reflex. Runs in its own environment.

The file that it is given holds three integers: the milliseconds simulated, whether there is a reflex, and
the millisecond after which to crawl. It also waits for each torque, so a loaded machine only makes it slower.
As on the real hand (libfranka 93 and 108), a second grasp in a row fails.
"""

import select
import sys
import time

import numpy as np
from franky_sim import SimulationServer
from franky_sim import franka_robot_protocol as protocol
from franky_sim.franka_gripper_server import FrankaGripperServer
from franky_sim.franka_robot_server import FrankaRobotServer
from franky_sim.mujoco_simulator import MujocoSimulator

shared = np.memmap(sys.argv[1], np.int64, "r+")
usual_state, usual_recovery = (
    FrankaRobotServer.robot_state.fget,
    protocol.AutomaticErrorRecoveryCommand.handle,
)


def state(server):
    usual = usual_state(server)
    stopped = shared[1] and not server.current_motion_id
    return usual.replace(robot_mode=protocol.RobotMode.kReflex) if stopped else usual


def recover(command, server):
    shared[1] = 0
    usual_recovery(command, server)


def grasp(hand, width, speed, force, inner, outer, *reply):
    """No width is within a negative tolerance."""
    tolerances = (-1, -1) if vars(hand).get("squeezing") else (inner, outer)
    hand.squeezing = True
    usual_grasp(hand, width, speed, force, *tolerances, *reply)


def move(hand, *arguments):
    hand.squeezing = False
    usual_move(hand, *arguments)


usual_grasp, usual_move = FrankaGripperServer.start_grasp, FrankaGripperServer.start_move
FrankaGripperServer.start_grasp, FrankaGripperServer.start_move = grasp, move
FrankaRobotServer.robot_state, protocol.AutomaticErrorRecoveryCommand.handle = property(state), recover

with MujocoSimulator(enable_visualization=False) as simulator:
    simulator.add_robot()
    with SimulationServer(simulator, hostname_candidates=["127.0.0.1"]) as server:
        [arm] = server.robot_servers
        while True:
            if shared[1] and (motion := arm.current_motion_id):
                arm.stop_motion(send_preemption_signal=False)
                arm.reset_current_motion_id()
                aborted = protocol.MoveStatus.kReflexAborted
                protocol.BaseCommand.send_response(
                    arm._tcp_socket, protocol.RobotCommand.kMove, motion, aborted
                )
            if arm.current_motion_id:
                select.select([arm._FrankaServer__udp_socket], [], [], 0.05)
            if 0 < shared[2] <= shared[0]:
                time.sleep(0.01)
            server.run_once()
            shared[0] += 1
