"""Deep SHAP's work for each pair of a row and a background row, on (cells, rows, background)."""

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled

_NEAR = 1e-10  # relative; between ends that are nearer, rounding would swamp the slope


@compiled
def by_slopes(
    multipliers: Array, own: Array, own_out: Array, tangent: Array, theirs: Array, their_out: Array
) -> None:
    """Multiply by a curve's chords. Their ends are subtracted in float64, whatever follows."""
    number = multipliers.dtype.type
    for cell in range(multipliers.shape[0]):
        for row in range(multipliers.shape[1]):
            x, y, near_slope = own[cell, row], own_out[cell, row], number(tangent[cell, row])
            near = number(_NEAR * max(abs(x), 1e-3))
            for other in range(multipliers.shape[2]):
                run = number(x - theirs[cell, other])
                slope = number(y - their_out[cell, other]) / run
                multipliers[cell, row, other] *= slope if abs(run) > near else near_slope
