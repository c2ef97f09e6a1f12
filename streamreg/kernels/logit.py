"""The arithmetic around the exponential and logarithm of the logistic loss, which NumPy does faster."""

from streamreg.arrays import Floats
from streamreg.kernels.jit import kernel


@kernel("f8[2] f8[1] f8[1] f8[2]! f8[2] f8[1]!")
def finish_logit(
    eta: Floats, y: Floats, weights: Floats, tail: Floats, log_tail: Floats, loss: Floats
) -> None:
    """Given tail = exp(-|eta|) and log1p(tail), add up each model's loss and turn tail into w (p - y)."""
    n, models = eta.shape
    if models == 1:
        linear, slope, logs, total = eta.reshape(n), tail.reshape(n), log_tail.reshape(n), 0.0
        for i in range(n):
            w, miss = weights[i] if len(weights) else 1.0, (linear[i] > 0) - y[i]
            total += w * (logs[i] + miss * linear[i])
            slope[i] = w * (miss + (-slope[i] if linear[i] > 0 else slope[i]) / (1 + slope[i]))
        loss[0] += total
        return
    for i in range(n):
        w, linear, slope, logs, target = (
            weights[i] if len(weights) else 1.0,
            eta[i],
            tail[i],
            log_tail[i],
            y[i],
        )
        for m in range(models):
            miss = (linear[m] > 0) - target
            loss[m] += w * (logs[m] + miss * linear[m])
            slope[m] = w * (miss + (-slope[m] if linear[m] > 0 else slope[m]) / (1 + slope[m]))
