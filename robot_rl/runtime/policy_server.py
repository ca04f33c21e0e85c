"""The inference worker, put together from a recipe."""

from collections.abc import Callable
from contextlib import closing
from threading import Event

from robot_rl.inference.worker import InferenceWorker
from robot_rl.recipes.schema import Recipe
from robot_rl.transport.sockets import Server

_IDLE = 0.1
"""Seconds between looks at the stop event."""


def serve_policy(recipe: Recipe, address: str, ready: Callable[[str], None], stop: Event) -> None:
    with closing(Server(address, recipe.link.keys)) as server:
        worker = InferenceWorker(recipe.load_policy(recipe.load_bundle()))
        ready(server.address)
        while not stop.is_set():
            server.answer_together(
                lambda asked: worker.respond([message for _, message in asked]), _IDLE, recipe.serve.max_batch
            )
