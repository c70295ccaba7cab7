"""The account's advice, followed."""

import pytest

from tests.inputs.reading import case, figures


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_last_forecasts_of_products_that_stop_trading_get_their_cure():
    inputs = case("expiring")
    with pytest.warns(UserWarning, match="2 forecasts pending.*set --expiring"):
        assert figures(*inputs) == []
    assert figures(*inputs, expiring=True) == [(1, 2), (1, 2)]
