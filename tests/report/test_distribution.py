import numpy as np
import pytest

from clipmill.report.distribution import Distribution


def distribution_of(*parts):
    distribution = Distribution()
    for part in parts:
        distribution.add(np.array(part, float))
    return distribution


@pytest.mark.parametrize("seed", range(20))
def test_parts_add_up_to_the_whole(seed):
    chance = np.random.default_rng(seed)
    values = chance.normal(chance.uniform(-3, 3), 1, 3000) * 10.0 ** chance.integers(-9, 12)
    distribution = distribution_of(*np.split(values, 3))
    for share in (0, 0.5, 1):
        assert distribution.quantile(share) == pytest.approx(
            np.quantile(values, share, method="inverted_cdf"), rel=1e-3, abs=0
        )
    histogram = distribution.histogram([])
    expected, _ = np.histogram(values, len(histogram.counts), (histogram.start, histogram.stop))
    assert sum(histogram.counts) == len(values)
    assert np.abs(histogram.counts - expected).max() <= 6
    assert 10 <= len(histogram.counts) <= 34


def test_a_value_on_an_edge_starts_its_bin_and_thresholds_are_in_view():
    histogram = distribution_of([0.3, 0.6, 0.7, 2.9]).histogram([0.1])
    assert (histogram.start, histogram.step) == (0.1, 0.1)
    assert np.flatnonzero(histogram.counts).tolist() == [2, 5, 6, 28]


def test_whole_numbers_get_whole_bins():
    assert distribution_of([16, 17, 17, 19]).histogram([]).counts == [1, 2, 0, 1]


def test_values_that_are_not_finite_are_left_out():
    assert not distribution_of([np.nan, np.inf], [])
    assert distribution_of([np.nan, 0], [-np.inf]).histogram([]).counts == [1]
