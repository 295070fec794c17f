"""The cost of a pass over rows, which decides what a fit can afford."""

import math
from dataclasses import dataclass

from fastpmf._kernels.vector import LANES

# Look-ups that the update of one parameter costs.
LOOK_UPS_PER_PARAMETER = 10


@dataclass(frozen=True)
class PassCost:
    """The size of one EM pass."""

    look_ups: int
    n_levels: int

    def work(self, rank: int, share: float = 1) -> int:
        """Estimate one start's E-step on a `share` of the rows, and its M-step, in look-ups."""
        look_ups = int(share * self.look_ups) * math.ceil(rank / LANES)
        return look_ups + LOOK_UPS_PER_PARAMETER * self.n_levels * rank
