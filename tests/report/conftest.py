import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x, noise, g = rng.normal(size=300), rng.normal(size=(3, 300)), rng.choice(["a", "b", "c"], 300)
    z = 0.6 * x + noise[0] + 2
    y = 1 + x - 0.5 * z + 0.2 * x * z + (g == "b") + noise[1]
    label = np.array(["lo", "mid", "top"])[np.digitize(y + 2 * noise[2], [-0.5, 1.5])]
    columns = {"x": x, "z": z, "g": g, "y": y, "hit": (y + noise[2] > 0).astype(int), "label": label}
    return pd.DataFrame(columns | {"w": rng.integers(1, 4, 300), "site": rng.integers(0, 25, 300)})
