"""Datasets. This is the only package that imports torch."""

from sensorio.base.optional import require

require("torch", "torch")

from sensorio.torch.dataset import SampleDataset, collate  # noqa: E402
from sensorio.torch.images import ImageDataset  # noqa: E402
from sensorio.torch.live import LiveSamples  # noqa: E402

__all__ = ["ImageDataset", "LiveSamples", "SampleDataset", "collate"]
