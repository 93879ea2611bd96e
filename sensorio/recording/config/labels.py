"""What the inputs of labels share."""

NO_CLASS = -1
"""The class of padding, and of a sample that has no label."""

LABEL_KEYS = (
    "image", "points", "boxes", "box_format", "normalized", "corners", "masks", "boxes3d", "rotations", "fields",
    "multi_hot", "weights", "collate",
)  # fmt: skip
"""The keys of an input whose stream has labels by frame."""
