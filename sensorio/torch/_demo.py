"""The small model that `sensorio demo` trains: where will the cart be, from what its sensors say now?"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from sensorio.recording.samples.collate import Sample

STEPS = 1000
_BATCH, _WIDTH = 64, 32


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Steps this small gain nothing from threads, and on a busy computer each one waits for the slowest."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _features(batch: Sample) -> torch.Tensor:
    """Put the signals side by side with the moments of the cloud and a 4x3 thumbnail of the picture."""
    points, real = batch["lidar"], batch["lidar_mask"].unsqueeze(2)
    moments = [(points**power * real).sum(1) / real.sum(1) for power in (1, 2)]
    thumbnails = [nn.functional.adaptive_avg_pool2d(batch["camera"], (3, 4))] if "camera" in batch else []
    return torch.cat([part.flatten(1) for part in (batch["wheels"], batch["imu"], *moments, *thumbnails)], dim=1)


class PositionModel:
    """A network with one hidden layer, fitted when it is made. The same seed gives the same start and the same batches."""

    @_one_thread()
    def __init__(self, samples: Sample, seed: int = 0) -> None:
        features, targets = _features(samples), samples["position"]
        self._spread, self._mean = torch.std_mean(features, dim=0)
        features = self._scaled(features)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._network = nn.Sequential(nn.Linear(features.shape[1], _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 1))
            batches = torch.randint(len(features), (STEPS, _BATCH))
        optimizer = torch.optim.AdamW(self._network.parameters(), weight_decay=0.5)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=STEPS)
        for rows in batches:
            optimizer.zero_grad()
            nn.functional.mse_loss(self._network(features[rows]), targets[rows]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()

    def _scaled(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self._mean) / (self._spread + 1e-3)  # A patch of the picture may never change.

    def __call__(self, batch: Sample) -> torch.Tensor:
        with torch.no_grad():
            return torch.as_tensor(self._network(self._scaled(_features(batch))))


def error(predicted: torch.Tensor, samples: Sample) -> float:
    """Return the root mean square error, in metres."""
    return float((predicted - samples["position"]).square().mean().sqrt())
