"""The encoder that a run fits to its own frames, with the imitation head that is trained along with it."""

import torch
from torch import nn

from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.policies.devices import device_of, to_device
from robot_rl.policies.encoders.keypoints import convolution, spatial_softmax
from robot_rl.policies.encoders.language import BUCKETS, hashed
from robot_rl.policies.layers import mlp
from robot_rl.policies.normaliser import square_frames
from robot_rl.policies.parts import (
    FITTED_CHANNELS,
    FITTED_CONVOLUTIONS,
    FITTED_HIDDEN,
    FREE,
    FUTURE_S,
    LANGUAGE,
    LAYOUT_GRID,
    FittedConfig,
)
from robot_rl.policies.units import Units


class FittedEncoder(nn.Module):
    """Pictures become features, which the reward model reads: a few fused numbers, then the keypoints.

    Keypoints and the state become a summary. The head turns that into an action, which stands in for the
    base policy's once `drives` is set. The residual and its critics read keypoints and the summary's offsets.
    """

    def __init__(self, spec: RobotSpec, config: FittedConfig) -> None:
        super().__init__()
        self.spec, self.config, self.units = spec, config, Units(spec)
        self.language = nn.Linear(2 * BUCKETS, LANGUAGE)
        nn.init.zeros_(self.language.weight)  # So a word that it has never been fitted to changes nothing.
        nn.init.normal_(self.language.bias, std=0.4)
        self.cameras = nn.ModuleList(_Camera(config.keypoints) for _ in spec.cameras)
        points, actions, state = 4 * config.keypoints * len(spec.cameras), len(spec.action), len(spec.state)
        self.size, self.summary_size = config.features + points, 2 * actions + FREE + state
        self.fuse = mlp(points, FITTED_HIDDEN, config.features)
        self.readout = nn.Linear(config.features, len(spec.state) + 2)
        self.locate = mlp(points + state, FITTED_HIDDEN, FITTED_HIDDEN, 2 * actions + FREE)
        self.head = mlp(self.summary_size, FITTED_HIDDEN, FITTED_HIDDEN, actions)
        self.future = mlp(self.summary_size, FITTED_HIDDEN, (len(FUTURE_S) - 1) * actions)
        self.layout = mlp(points, FITTED_HIDDEN, len(spec.cameras) * 3 * LAYOUT_GRID**2)
        self.drives, self.fits = nn.Buffer(torch.tensor(False)), nn.Buffer(torch.tensor(0))
        self.eval()

    def untrained(self) -> "FittedEncoder":
        """One with new weights, and this one's units and role."""
        other = FittedEncoder(self.spec, self.config).to(device_of(self))
        other.units = self.units
        other.drives.copy_(self.drives)
        other.fits.copy_(self.fits)
        return other

    def hidden_weights(self) -> list[nn.Parameter]:
        """Those of the convolutions, and of each perceptron's layers but the last."""
        perceptrons = self.fuse, self.locate, self.head, self.future, self.layout
        nets = self.cameras, *(each[:-1] for each in perceptrons)
        weights = (each for net in nets for each in net.named_parameters())
        return [weight for name, weight in weights if weight.dim() > 1 and "queries" not in name]

    def pictures(self, images: Images) -> Array:
        """uint8, (cameras, pixels, pixels, 3), whatever the cameras' sizes."""
        return square_frames(self.spec, images, self.config.pixels)

    def forward(self, pictures: torch.Tensor, bags: torch.Tensor) -> torch.Tensor:
        """`pictures` spans 0..255, with shape (batch, cameras, pixels, pixels, 3)."""
        language = self.language(bags)
        points = torch.cat([see(pictures[:, i], language) for i, see in enumerate(self.cameras)], dim=1)
        return torch.cat([self.fuse(points), points], dim=1)

    @torch.inference_mode()
    def encode_all(self, pictures: Array, instruction: str) -> Array:
        device = device_of(self)
        bag, batches = to_device(hashed(instruction)[None], device), torch.from_numpy(pictures).split(64)
        return torch.cat([self(to_device(some, device), bag) for some in batches]).cpu().numpy()

    def summarise(self, features: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        """`state` is in `units`. The summary starts with the offsets to the next event and to the end."""
        located = self.locate(torch.cat([features[..., self.config.features :], state], dim=-1))
        return torch.cat([located, state], dim=-1)

    @torch.inference_mode()
    def read(self, features: Array, state: Array) -> tuple[Array, Array]:
        """The summary, and the head's action in `units`."""
        inputs = torch.tensor(features), self.units.state(state)
        summary = self.summarise(*(to_device(each, device_of(self)) for each in inputs))
        return summary.cpu().numpy(), self.units.bound(self.head(summary).cpu().numpy())


class _Camera(nn.Module):
    """Three convolutions, then spatial-softmax keypoints, which look for what the instruction asks for."""

    def __init__(self, keypoints: int) -> None:
        super().__init__()
        self.see = nn.Sequential(*(convolution(*shape) for shape in FITTED_CONVOLUTIONS))
        self.queries = nn.Linear(LANGUAGE, keypoints * FITTED_CHANNELS)

    def forward(self, pictures: torch.Tensor, language: torch.Tensor) -> torch.Tensor:
        seen = self.see((pictures - 128.0).permute(0, 3, 1, 2))
        maps = self.queries(language).unflatten(1, (-1, FITTED_CHANNELS)) @ seen.flatten(2)
        return spatial_softmax(maps.unflatten(2, seen.shape[2:]))
