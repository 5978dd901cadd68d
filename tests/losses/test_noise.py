import numpy as np
import pytest

from sapwood.data import Data
from sapwood.losses.noise import Noise


@pytest.mark.parametrize("power", [0.5, 1.0])
@pytest.mark.parametrize("prediction", [1e200, 1e308, np.inf, -np.inf, np.nan])
def test_weights_can_be_undone_where_a_prediction_explodes(power, prediction):
    x = np.linspace(1, 2, 20)
    data, means = Data.of(x[:, None], 3 * x + 0.01 * np.cos(40 * x), ["x"]), 3 * x
    means[7] = prediction
    noise = Noise(power, 0.1)
    restored = noise.weigh(data, means).precisions * noise.relative_scales(data, means) ** 2
    assert restored == pytest.approx(1)
