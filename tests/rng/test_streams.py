import numba
import numpy as np
import pytest
import randomgen
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from ensemblemcmc.rng import streams, variates
from ensemblemcmc.rng.ciphers import philox, threefry
from ensemblemcmc.rng.generators import StreamGenerator
from ensemblemcmc.rng.keys import PHILOX, THREEFRY, Key

words = st.integers(0, 2**64 - 1).map(np.uint64)
blocks = st.tuples(words, words, words, words)
compiled = {
    function: numba.njit(function)
    for function in (philox, threefry, variates.to_normal, variates.to_integer)
}


@pytest.mark.parametrize(
    ("cipher", "peer", "key_words"),
    [(philox, randomgen.Philox, 2), (threefry, randomgen.ThreeFry, 4)],
)
@given(counter=blocks, key=blocks)
def test_ciphers_equal_randomgen(cipher, peer, key_words, counter, key):
    # randomgen counts up before it produces a block.
    before = (sum(int(word) << 64 * i for i, word in enumerate(counter)) - 1) % 2**256
    expected = peer(key=np.array(key[:key_words]), counter=before).random_raw(4).tolist()
    assert list(cipher(counter, key)) == expected
    assert list(compiled[cipher](counter, key)) == expected


@given(words | st.integers(0, 2**30).map(np.uint64))
def test_normal_is_the_quantile_function(word):
    centred = ((int(word) >> 12) + 0.5) * 2.0**-52 - 0.5
    expected = -np.sign(centred) * special.ndtri(0.5 - abs(centred))
    assert variates.to_normal(word) == pytest.approx(expected, rel=1e-13, abs=1e-15)
    assert compiled[variates.to_normal](word) == variates.to_normal(word)
    assert variates.to_normal(~word) == -variates.to_normal(word)


@given(words, st.integers(1, 2**62))
def test_integers_and_uniforms_scale_the_word(word, count):
    assert compiled[variates.to_integer](word, count) == divmod(int(word) * count, 2**64)
    assert variates.to_uniform(word) == (int(word) >> 11) / 2**53


@pytest.mark.parametrize("family", [PHILOX, THREEFRY])
@given(key=blocks, first=st.integers(0, 9))
def test_every_way_of_reading_a_stream_agrees(family, key, first):
    stream = streams.Stream(Key(family, key), 7, 11, 2)
    random = streams.Random(stream, streams.block(stream, 0)[2:])
    later = StreamGenerator().at(stream).bit_generator.random_raw(8).tolist()
    assert [streams.word(random, draw) for draw in range(2, 10)] == later
    filled = np.empty(7)
    streams.fill_normal(random, first, filled)
    assert filled.tolist() == [streams.normal(random, first + i) for i in range(7)]
