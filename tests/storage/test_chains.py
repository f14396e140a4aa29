"""The chain store, against the real emcee."""

import os

import emcee
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemblemcmc.storage import (
    ChainStore,
    EmptyRunError,
    FormatError,
    MissingRunError,
    Rows,
    chains,
    hdf,
)

START = np.random.default_rng(0).normal(size=(8, 2))
BLOBS = {
    "none": (lambda x: -x @ x, None),
    "scalar": (lambda x: (-x @ x, x[0]), None),
    "array": (lambda x: (-x @ x, np.outer(x, [1, 2, 3])), None),
    "structured": (lambda x: (-x @ x, x[0], 3), [("first", float), ("count", int)]),
}


@pytest.fixture
def store(tmp_path):
    store = ChainStore(tmp_path / "run.h5")
    store.reset(2, 1)
    return store


def append(store, blobs=None, steps=1, **state):
    steps = steps if blobs is None else len(blobs)
    store.append(Rows(np.ones((steps, 2, 1)), np.ones((steps, 2)), blobs), np.ones(2), **state)


def run_emcee(kind, backend, steps):
    log_prob, dtype = BLOBS[kind]
    sampler = emcee.EnsembleSampler(8, 2, log_prob, backend=backend, blobs_dtype=dtype)
    start = emcee.State(START, random_state=np.random.RandomState(1).get_state())
    sampler.run_mcmc(None if sampler.iteration else start, steps)
    return sampler.backend


def rows_of(backend, start=0):
    return Rows(*(backend.get_value(name, discard=start) for name in Rows._fields))


def layout(path):
    with h5py.File(path) as file:
        group = file["mcmc"]
        names = [name for name in group.attrs if not name.startswith("ensemblemcmc")]
        return (
            {name: (group.attrs.get_id(name).dtype, np.shape(group.attrs[name])) for name in names},
            {name: (x.shape, x.maxshape, x.dtype, x.compression) for name, x in group.items()},
        )


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("kind", BLOBS)
def test_emcee_continues_our_file(kind, compression, tmp_path):
    first, whole = run_emcee(kind, None, 3), run_emcee(kind, None, 6)
    store = ChainStore(tmp_path / "ours.h5")
    store.reset(8, 2, compression=compression)
    store.append(rows_of(first), first.accepted, first.random_state)
    run_emcee(kind, emcee.backends.HDFBackend(tmp_path / "real.h5", compression=compression), 3)
    assert layout(tmp_path / "ours.h5") == layout(tmp_path / "real.h5")

    continued = run_emcee(kind, emcee.backends.HDFBackend(store.file.path), 3)
    np.testing.assert_equal(rows_of(continued), rows_of(whole))
    last, info = store.last()
    np.testing.assert_equal(tuple(last), [x if x is None else x[-1] for x in rows_of(whole)])
    np.testing.assert_equal(info.accepted, whole.accepted)
    np.testing.assert_equal(info.random_state, list(whole.random_state))


@pytest.mark.parametrize("kind", BLOBS)
def test_we_continue_emcees_file(kind, tmp_path):
    path = tmp_path / "real.h5"
    real, whole = run_emcee(kind, emcee.backends.HDFBackend(path), 3), run_emcee(kind, None, 9)
    real.grow(4, real.get_last_sample().blobs)
    with real.open("a") as file:
        file["mcmc/notes"], file["other/x"], file["mcmc"].attrs["who"] = 1, 2, "me"
    store = ChainStore(path)
    assert len(store.read("chain")) == 3
    store.append(rows_of(whole, 3), whole.accepted - real.accepted, whole.random_state)
    np.testing.assert_equal(rows_of(real), rows_of(whole))
    np.testing.assert_equal(real.accepted, whole.accepted)
    np.testing.assert_equal(store.read("chain", slice(3, None, 2)), whole.chain[3::2])
    assert store.read("chain", slice(50, None)).shape == (0, 8, 2)
    with real.open() as file:
        assert (file["mcmc/notes"][()], file["mcmc"].attrs["who"]) == (1, "me")
    store.reset(4, 1)
    with real.open() as file:
        assert file["other/x"][()] == 2


def test_long_double(store):
    chain = np.full((1, 2, 1), 1 + np.finfo(np.longdouble).eps)
    store.reset(2, 1, dtype=np.longdouble)
    store.append(Rows(chain, chain[..., 0]), np.ones(2), ())
    last, info = store.last()
    assert (last.chain == chain[0]).all()
    assert (info.dtype, info.random_state) == (np.longdouble, None)


def objects(*items):
    array = np.empty((1, 2), object)
    array[0, 0], array[0, 1] = items
    return array


@pytest.mark.parametrize(
    "blobs",
    [
        np.array([["é", ""]]),
        np.array([[["a", "bc"], ["d", "e"]]], object),
        np.array([[b"a", b"bc"]]),
        np.array([[("é", 1.5), ("bc", 2)]], [("label", "U4"), ("x", float)]),
        np.array([[True, False]]),
        np.ones((1, 2, 0)),
        objects("a\0b", "\udc80"),
        objects(np.arange(3.0), np.arange(5.0)),
        objects((1.0, np.ones((2, 2))), {"a": None, "b": [2**80, 1j]}),
    ],
    ids=lambda blobs: f"{blobs.dtype}{blobs.shape}",
)
def test_blobs_round_trip(store, blobs):
    append(store, blobs)
    append(store, blobs)
    np.testing.assert_equal(store.read("blobs").tolist(), 2 * blobs.tolist())
    assert store.read("blobs", slice(2, None)).shape == (0, *blobs.shape[1:])


def test_blobs_with_h5pys_variable_length_type(store):
    blobs = objects(np.arange(3.0), np.arange(5.0)).astype(h5py.vlen_dtype(float))
    append(store, blobs)
    np.testing.assert_equal(store.read("blobs").tolist(), blobs.tolist())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.array([[0, 1]]), np.array([[0.5, 1.5]])),
        (np.ones((1, 2, 3), np.float32), np.full((1, 2, 3), 0.1)),
        (np.array([[b"a", b"b"]]), np.array([[b"longer", b"b"]])),
        (np.zeros((1, 2), [("a", int)]), np.full((1, 2), 0.5, [("a", float)])),
        (np.array([[0, 1]]), np.array([["text", "more"]])),
        (np.array([["text", "more"]]), objects(None, 1.5)),
    ],
)
def test_blob_type_is_promoted(store, first, second):
    for blobs in (first, second, first):
        append(store, blobs)
    assert store.read("blobs").tolist() == first.tolist() + second.tolist() + first.tolist()


@pytest.mark.parametrize(
    ("blobs", "error", "message"),
    [
        (objects(object(), 1), TypeError, "type object"),
        (np.ones((1, 2, 3)), ValueError, "stored blobs have shape"),
        (np.ones((1, 3)), ValueError, "this run needs"),
        (np.ones((1, 2), [("a", float)]), ValueError, "fields"),
        (None, ValueError, "inconsistent use of blobs"),
    ],
)
def test_bad_blobs_lose_nothing(store, blobs, error, message, tmp_path):
    append(store, np.ones((1, 2)))
    before = (tmp_path / "run.h5").read_bytes()
    with pytest.raises(error, match=message):
        append(store, blobs)
    assert (tmp_path / "run.h5").read_bytes() == before


def test_reserved_rows_serve_code_that_writes_by_itself(store):
    with store.file.write() as file:
        chains.reserve_rows(file["mcmc"], 5, np.ones((2, 3)))
    state = emcee.State(np.ones((2, 1)), np.ones(2), np.full((2, 3), 7.0), random_state=())
    emcee.backends.HDFBackend(store.file.path).save_step(state, np.ones(2))
    assert store.read("blobs").tolist() == [state.blobs.tolist()]


def test_commits_do_not_leak_space(store):
    sizes = []
    for seed in range(20):
        append(store, random_state=np.random.RandomState(seed).get_state())
        sizes.append(os.path.getsize(store.file.path))
    assert sizes[-1] == sizes[1]


def test_errors_name_the_cause(store, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        ChainStore(tmp_path / "absent.h5").info()
    with pytest.raises(MissingRunError, match=r"'typo'.*mcmc"):
        ChainStore(store.file.path, "typo").info()
    with pytest.raises(EmptyRunError, match="no steps"):
        store.last()
    with store.file.write() as file:
        file["mcmc"].attrs["iteration"] = 5
        file["photos/cat"] = 1
    with pytest.raises(FormatError, match="rows"):
        store.read("chain")
    with pytest.raises(FormatError, match="not an emcee run"):
        ChainStore(store.file.path, "photos").reset(2, 1)
    with store.file.write() as file:
        file["mcmc"].attrs["ensemblemcmc_version"] = 2
    with pytest.raises(FormatError, match="Upgrade"):
        store.exists()


def test_broken_structure_is_an_error_and_not_an_empty_file(store, tmp_path):
    append(store)
    path = tmp_path / "run.h5"
    broken = path.read_bytes().replace(b"mcmc", b"mcnc")
    path.write_bytes(broken)
    for use in (store.exists, store.info, lambda: store.reset(2, 1), lambda: append(store)):
        with pytest.raises(FormatError):
            use()
    assert path.read_bytes() == broken


def test_flipped_bit_in_the_state_is_noticed(store, tmp_path):
    state = np.random.RandomState(0).get_state()
    append(store, random_state=state)
    path = tmp_path / "run.h5"
    good = path.read_bytes()
    marker = state[1][300:302].tobytes()
    assert marker in good
    path.write_bytes(good.replace(marker, bytes([marker[0] ^ 4]) + marker[1:]))
    with pytest.raises(FormatError):
        store.info()


def test_garbled_blob_text_is_reported_as_damage(store, tmp_path):
    append(store, objects(None, 1))
    path = tmp_path / "run.h5"
    path.write_bytes(path.read_bytes().replace(b"[null]", b"[nuhl]"))
    with pytest.raises(FormatError, match="damaged"):
        store.read("blobs")


def test_bad_request_is_not_reported_as_damage(store):
    append(store)
    with pytest.raises(ValueError, match="step must be positive"):
        store.read("chain", slice(None, None, -1))
    with pytest.raises(ValueError, match="no 'chian'"):
        store.read("chian")


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_ragged_blobs_may_happen_to_be_of_equal_length(store, order):
    batches = [np.arange(6.0).reshape(1, 2, 3), objects(np.ones(1), np.ones(4)), np.ones((2, 2, 5))]
    for index in order:
        append(store, batches[index])
    expected = [list(row) for index in order for row in batches[index]]
    assert store.read("blobs").shape == (4, 2)
    np.testing.assert_equal(store.read("blobs").tolist(), expected)


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    chain = np.arange(400 * 8 * 32.0).reshape(400, 8, 32)
    rows = Rows(chain, chain[..., 0], chain[..., :20].reshape(400, 8, 4, 5))
    store = ChainStore(tmp_path_factory.mktemp("long") / "run.h5")
    store.reset(8, 32)
    store.append(rows, np.ones(8))
    return store, rows


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(start=st.integers(-450, 450), stop=st.none() | st.integers(0, 450), step=st.integers(1, 60))
def test_slices_equal_numpys(long_run, start, stop, step):
    store, rows = long_run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hdf, "_BLOCK_BYTES", 1)
        for name, array in rows._asdict().items():
            found = store.read(name, slice(start, stop, step))
            np.testing.assert_array_equal(found, array[start:stop:step], strict=True)


def test_small_compressed_commits_do_not_swell_the_file(store):
    chain = np.random.default_rng(0).normal(size=(50, 1, 32, 5))
    store.reset(32, 5, compression="gzip")
    for rows in chain:
        store.append(Rows(rows, rows[..., 0]), np.ones(32))
    assert os.path.getsize(store.file.path) < 3 * chain.nbytes
    assert np.array_equal(emcee.backends.HDFBackend(store.file.path).get_chain(), chain[:, 0])


def test_reset_returns_the_space_of_a_lone_run(store):
    empty = os.path.getsize(store.file.path)
    append(store, steps=100_000)
    store.reset(2, 1)
    assert os.path.getsize(store.file.path) == empty


def test_reset_keeps_root_attributes_and_joins_a_transaction(store):
    with store.file.write() as file:
        store.reset(3, 1)
        file.attrs["who"] = "me"
    store.reset(4, 1)
    with store.file.read() as file:
        assert (file.attrs["who"], store.info().nwalkers) == ("me", 4)
