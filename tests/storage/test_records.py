"""Records and the arrays that grow beside them."""

import os

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ensemblemcmc.storage import ChainStore, FormatError, RecordFile

LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.complex_numbers()
    | st.text()
    | st.binary()
    | arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes() | arrays.byte_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner)
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.h5"


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(record=st.dictionaries(st.text(), VALUES, max_size=4))
def test_any_record_replaces_any_other(record, tmp_path_factory):
    store = RecordFile(tmp_path_factory.getbasetemp() / "any-record.h5", "state")
    store.append(record, {})
    assert repr(store.load()) == repr(record)


def test_numpy_types_are_kept(path):
    record = {
        "long": np.arange(6, dtype=np.longdouble).reshape(2, 3).T / 3,
        "scalars": [np.uint64(2**64 - 1), np.longdouble(1) / 3, np.True_, np.str_("é")],
        "padded": np.ones(2, np.dtype([("a", "i1"), ("b", "f8", 2)], align=True)),
        "key": 2**255,
    }
    RecordFile(path, "state").save(record)
    loaded = RecordFile(path, "state").load()
    np.testing.assert_equal(loaded, record)
    assert list(map(type, loaded["scalars"])) == list(map(type, record["scalars"]))


def test_appending_grows_the_rows_and_leaks_no_space(path):
    store, draws, sizes = RecordFile(path, "fit"), np.arange(120.0).reshape(20, 3, 2), []
    for index in range(20):
        store.append({"n": index, "x": np.full(999, index)}, {"draws": draws[index : index + 1]})
        sizes.append(path.stat().st_size)
    record, rows = store.load_with_rows()
    np.testing.assert_equal((record, rows), ({"n": 19, "x": np.full(999, 19)}, {"draws": draws}))
    assert sizes[-1] == sizes[1]
    store.save({})
    assert store.load_with_rows() == ({}, {})


def test_arrays_of_changing_shape_leak_no_space(path):
    for length in range(5000, 5030):
        RecordFile(path, "fit").append({"x": np.ones(length), "y": np.ones(10_000 - length)}, {})
    assert path.stat().st_size < 4 * 80_000


def test_masks_and_units_are_not_dropped(path):
    class Quantity(np.ndarray):
        pass

    for array in (np.ma.masked_equal([1, 2], 1), np.ones(2).view(Quantity)):
        for record, rows in (({"x": array}, {}), ({}, {"x": array})):
            with pytest.raises(TypeError, match=type(array).__name__):
                RecordFile(path, "fit").save(record, rows)
    assert not os.listdir(path.parent)


def test_bad_values_lose_nothing(path):
    store = RecordFile(path, "fit")
    store.save({"n": 1}, {"counts": np.arange(3)})
    before = path.read_bytes()
    with pytest.raises(TypeError, match="no pickles"):
        store.save({"f": print})
    for rows in (np.array([0.5]), np.ones((1, 2), int), np.array(["a"])):
        with pytest.raises(ValueError, match="counts"):
            store.append({"n": 2}, {"counts": rows})
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda path: path.write_text("my thesis"), "damaged or is not"),
        (lambda path: ChainStore(path).reset(2, 1), "other data"),
        (lambda path: RecordFile(path, "result").save({}), "'result', not 'state'"),
        (lambda path: RecordFile(path, "state", 2).save({}), "Upgrade"),
    ],
)
def test_other_files_are_refused(path, create, message):
    create(path)
    before, store = path.read_bytes(), RecordFile(path, "state")
    for use in (store.load, lambda: store.save({}), lambda: store.append({}, {})):
        with pytest.raises(FormatError, match=message):
            use()
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_older_version_is_loaded(path):
    RecordFile(path, "state").save({"n": 1})
    newer = RecordFile(path, "state", 2)
    assert (newer.load(), newer.stored_version()) == ({"n": 1}, 1)


def test_flipped_bit_never_changes_what_is_loaded(path):
    store = RecordFile(path, "state")
    expected = {"x": np.arange(50.0), "name": "text"}, {"draws": np.arange(50.0)}
    store.save(*expected)
    good, noticed = path.read_bytes(), 0
    for offset in np.flatnonzero(np.frombuffer(good, np.uint8))[::7]:
        bad = bytearray(good)
        bad[offset] ^= 4
        path.write_bytes(bad)
        try:
            np.testing.assert_equal(store.load_with_rows(), expected)
        except FormatError:
            noticed += 1
    assert noticed > 100


@pytest.mark.parametrize("way", ["link", "storage"])
def test_other_files_are_not_followed(path, way, tmp_path):
    for target in (path, tmp_path / "other.h5"):
        RecordFile(target, "state").save({"x": np.ones(3)})
    with h5py.File(path, "a") as file:
        del file["arrays/0"]
        if way == "link":
            file["arrays/0"] = h5py.ExternalLink(tmp_path / "other.h5", "arrays/0")
        else:
            file.create_dataset("arrays/0", (3,), float, external=str(tmp_path / "other.h5"))
    with pytest.raises(FormatError, match=r"link|another file"):
        RecordFile(path, "state").load()
