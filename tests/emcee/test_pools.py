import multiprocessing

import numpy as np
import pytest
import schwimmbad

from ensemblemcmc.emcee.ensemble import _FunctionWrapper
from tests.emcee.support import assert_same_run, new_sampler, plain, run, with_blobs
from tests.support.ensembles import cloud

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Data:
    pickles = 0

    def __init__(self):
        self.centre = np.zeros(3)

    def __setstate__(self, attributes):
        vars(self).update(attributes)
        Data.pickles += 1


def centred(x, data):
    return plain(x - data.centre), Data.pickles


@pytest.mark.parametrize("make", [schwimmbad.SerialPool, lambda: schwimmbad.MultiPool(2)])
def test_schwimmbad_pools_give_the_serial_chain(make):
    with make() as pool:
        assert_same_run(run(with_blobs, pool=pool), run(with_blobs))


def test_arguments_reach_a_worker_once_and_again_when_edited():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        sampler = run(centred, args=[data := Data()], pool=pool)
        assert sampler.get_blobs().max() == 1
        for _ in sampler.sample(None, iterations=3):
            data.centre += 1e-3
    chain, log_prob = sampler.get_chain(), sampler.get_log_prob()
    moved = (chain[-1] != chain[-2]).any(axis=1)
    np.testing.assert_allclose(log_prob[-1, moved], [plain(x - 2e-3) for x in chain[-1, moved]])


def test_a_pool_may_substitute_its_own_function():
    """As PyAutoFit's does."""

    class Substituting:
        def map(self, function, positions):
            assert isinstance(function, _FunctionWrapper)
            return (plain(np.array([*position])) for position in positions)

    sampler = new_sampler(lambda x: 1 / 0)
    sampler.pool = Substituting()
    sampler.run_mcmc(cloud(), 20)
    assert_same_run(sampler, run())
