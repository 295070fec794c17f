"""The layout of a block of normals."""

from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats


class Moments(NamedTuple):
    """A block taken apart. The leading axes are (..., normals, classes)."""

    sizes: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def of(cls, block: Floats) -> "Moments":
        """Read counts or parameters."""
        squares = classes_first(block)
        sizes = squares[..., 0, 0]
        scaled = squares / np.maximum(sizes, 1e-300)[..., None, None]
        return cls(sizes, scaled[..., 0, 1:], scaled[..., 1:, 1:])

    def block(self) -> Floats:
        """Undo `of`."""
        side = self.means.shape[-1] + 1
        squares = np.ones((*self.means.shape[:-1], side, side))
        squares[..., 0, 1:] = squares[..., 1:, 0] = self.means
        squares[..., 1:, 1:] = self.covariances
        squares *= self.sizes[..., None, None]
        return np.ascontiguousarray(squares.swapaxes(-3, -2).swapaxes(-2, -1))

    @property
    def variances(self) -> Floats:
        """The covariances' diagonals."""
        return self.covariances.diagonal(axis1=-2, axis2=-1)


def classes_first(block: Floats) -> Floats:
    """Move the classes' axis before those of the squares."""
    return block.swapaxes(-1, -2).swapaxes(-2, -3)
