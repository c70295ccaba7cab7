import numpy as np

from streameval.daemon.rates import Rates


def test_rates_cover_the_last_minute():
    rates = Rates()
    for tenth in range(2001):
        rates.note(tenth / 10, 10 * tenth, 50 * tenth)
    np.testing.assert_allclose(rates.at(200), (100, 500), rtol=0.02)
    np.testing.assert_allclose(rates.at(230), (50, 250), rtol=0.02)
    assert rates.at(300) == (0, 0)
