"""The stem's convolution of RGB clips, rewritten as one that suits tensor cores.

They multiply 8 or more channels at once, so three leave most of them idle. Folding each 2x2 block of pixels into the
channels of one position ("space to depth") gives the same sums from 12 channels, a third of the taps and a stride of 1.
"""

from torch import Tensor
from torch.nn import functional


def convolve(clips: Tensor, weight: Tensor) -> Tensor:
    """As `reference.stem_conv`."""
    padding = weight.shape[2] // 2
    height, width = (-(-size // 2) + padding for size in clips.shape[3:])
    filters = _folded(weight.to(clips.dtype), 0, padding + 1, padding + 1)
    return functional.conv3d(_folded(clips, padding, height, width), filters, padding=(padding, 0, 0))


def _folded(maps: Tensor, margin: int, height: int, width: int) -> Tensor:
    """[N, C, D, H, W] to channels-last [N, 4 C rounded up to 8, D, height, width], with zeros all round."""
    below, right = 2 * height - maps.shape[3] - margin, 2 * width - maps.shape[4] - margin
    padded = functional.pad(maps.movedim(1, -1), (0, 0, margin, right, margin, below))
    blocks = padded.unflatten(3, (width, 2)).unflatten(2, (height, 2)).transpose(3, 4).flatten(4)
    return functional.pad(blocks, (0, -blocks.shape[-1] % 8)).movedim(-1, 1)
