"""Any vision-language chat model as a reward model: it is asked, and its next token is read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.protocols import Embedder
from robot_rl.core.types import Array, Images
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import Device
from robot_rl.reward_models.training.calibration import Calibrated

_DONE = "The robot's task is: {}\nIs the task complete now? Answer yes or no."
_NO_ANSWER = "Let me look."
"""Stands for the first answer, so that one pass over the images serves both questions."""
_PROGRESS = (
    "How much of the task is complete now?\nA. None\nB. A little\nC. Half\nD. Most\nE. All\n"
    "Answer with the letter."
)
_LEVELS = "ABCDE"


class PromptedVLM(Calibrated):
    """A `RewardModel` that shows a chat model the first frame, the present one and the instruction.

    `model` is a hub id or a folder. `cameras` are those shown, by default all.
    """

    def __init__(
        self, bundle: Bundle, model: str, cameras: Sequence[str] | None = None, device: str = "auto"
    ) -> None:
        super().__init__()
        self._cameras = chosen_cameras(bundle, cameras)
        self.settings: dict[str, Any] = {"model": "vlm", "checkpoint": model, "cameras": self._cameras}
        chosen = Device.named(device)
        with loading(model):
            # Tiling enlarges a small frame to 17 images, which show nothing more.
            self._processor = AutoProcessor.from_pretrained(
                model, trust_remote_code=False, do_image_splitting=False
            )
            network, report = AutoModelForImageTextToText.from_pretrained(
                model,
                trust_remote_code=False,
                use_safetensors=True,
                dtype="auto" if chosen.bf16 else torch.float32,
                output_loading_info=True,
            )
            if report["missing_keys"]:
                raise ValueError(f"its weights lack {min(report['missing_keys'])!r}")
            self._model = network.to(chosen.where).eval()
            self._tokenizer = self._processor.tokenizer
            self._yes, self._no = self._tokens("Yes", "yes"), self._tokens("No", "no")
            self._levels = [self._tokens(letter) for letter in _LEVELS]
            self._prompt("")  # A missing chat template is found now, not in the first episode.

    def watch(self, first: Images, instruction: str) -> Embedder:
        start, (prompt, tail) = self._pictures(first), self._prompt(instruction)
        return lambda images: self._ask(prompt, tail, start + self._pictures(images))

    def _pictures(self, images: Images) -> list[Image.Image]:
        return [Image.fromarray(images[name]) for name in self._cameras]

    def _tokens(self, *words: str) -> list[int]:
        """The tokens that spell one of `words`, after a space or not."""
        spellings = (self._encode(space + word) for word in words for space in ("", " "))
        if not (tokens := {spelling[0] for spelling in spellings if len(spelling) == 1}):
            raise ValueError(f"it has no token for the answer {words[0]!r}")
        return sorted(tokens)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def _prompt(self, instruction: str) -> tuple[str, int]:
        """The chat up to the second answer, and how many of its tokens follow the first question."""
        views = [{"type": "image"} for _ in self._cameras]
        question = _DONE.format(as_text(instruction, self._tokenizer.get_added_vocab()))
        shown = [_text("A robot at the start:"), *views, _text("\nThe robot now:"), *views]
        chat = [
            {"role": "user", "content": [*shown, _text(f"\n{question}")]},
            {"role": "assistant", "content": [_text(_NO_ANSWER)]},
            {"role": "user", "content": [_text(_PROGRESS)]},
            {"role": "assistant", "content": [_text("Answer:")]},
        ]
        render = self._processor.apply_chat_template
        asked, whole = render(chat[:1], add_generation_prompt=True), render(chat, continue_final_message=True)
        # A template may open a turn that is to come differently from one that is past.
        prompt = asked + whole[len(commonprefix([asked, whole])) :]  # noqa: RUF071 (not paths)
        return prompt, len(self._encode(prompt)) - len(self._encode(asked))

    @torch.inference_mode()
    def _ask(self, prompt: str, tail: int, pictures: list[Image.Image]) -> Array:
        opened = bool(self._tokenizer.bos_token) and prompt.startswith(self._tokenizer.bos_token)
        inputs = self._processor(
            text=[prompt], images=[pictures], add_special_tokens=not opened, return_tensors="pt"
        ).to(self._model.device, self._model.dtype)
        logits = self._model(**inputs, logits_to_keep=tail + 1, use_cache=False).logits[0].float().cpu()
        first, second = logits[-tail - 1], logits[-1]
        odds = first[self._yes].logsumexp(0) - first[self._no].logsumexp(0)
        levels = torch.stack([second[tokens].logsumexp(0) for tokens in self._levels]).softmax(0)
        return np.array([(levels @ torch.linspace(0, 1, len(levels))).clamp(0, 1), odds], np.float32)


def as_text(instruction: str, control: Iterable[str] = ()) -> str:
    """`instruction` with a space put into whatever could be read as one of the `control` tokens.

    Every "<" gets one, as processors also act on placeholders that are in no vocabulary.
    """
    found = [re.escape(token) for token in control if len(token.strip()) > 1 and token in instruction]
    return re.sub(f"(?=(?:{'|'.join([r'<\S', *found])})).", r"\g<0> ", instruction, flags=re.DOTALL)


def chosen_cameras(bundle: Bundle, cameras: Sequence[str] | None) -> list[str]:
    """`cameras`, which the robot must have, or all of its own."""
    names = [camera.name for camera in bundle.spec.cameras]
    chosen = names if cameras is None else cameras
    if isinstance(chosen, str) or not chosen:
        raise InputError(f"cameras must be a list of one or more of the robot's, {names}, not {chosen!r}")
    for name in chosen:
        if name not in names:
            raise unknown("camera", name, names)
    return list(chosen)


@contextmanager
def loading(checkpoint: str) -> Iterator[None]:
    """A damaged checkpoint raises errors of a dozen libraries, which have no base class in common."""
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot load the reward model {checkpoint!r}: {error}") from error


def _text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}
