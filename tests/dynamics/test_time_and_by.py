import numpy as np
import pandas as pd
import pytest

from sapwood import SymbolicODE, Units

DAYS = np.arange(12.0)
DECAY = pd.DataFrame({"t": pd.date_range("2024", periods=12), "x": 5 * np.exp(-0.4 * DAYS)})


def test_the_unit_of_dates_is_known_and_another_is_refused():
    model = SymbolicODE(effort=0.05, random_state=0)
    assert model.fit(DECAY).time_unit_ == "days"
    model.set_params(units=Units({"x": "m"}, "h", constants_carry_units=True))
    with pytest.raises(ValueError, match="counted in days, so give 'day'"):
        model.fit(DECAY)


def test_by_may_be_given_to_the_constructor():
    runs = pd.concat([DECAY.assign(run="a"), DECAY.assign(run="b", x=2 * DECAY.x)])
    assert len(SymbolicODE(by="run", effort=0.05, random_state=0).fit(runs).starts_) == 2
