import numba
import pytest
from numba.core.cpu import CPUContext

from ensemblemcmc.compiling import cache
from ensemblemcmc.compiling.jit import dispatcher


def double(x):
    return 2 * x


@pytest.fixture
def loaded_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run(module="ensemblemcmc.rng.ciphers", value=4):
        function = dispatcher(double, [module])
        assert function(value) == 2 * value
        return bool(function.stats.cache_hits)

    return run


def test_each_signature_is_kept(loaded_from_disk):
    assert [loaded_from_disk(value=value) for value in (4, 0.5, 4, 0.5)] == [0, 0, 1, 1]


def test_loading_does_not_prepare_the_compiler(loaded_from_disk, monkeypatch):
    loaded_from_disk()
    monkeypatch.setattr(CPUContext, "refresh", lambda _: pytest.fail("refreshed"))
    assert loaded_from_disk()


def test_an_edit_to_an_imported_module_outdates_the_entry(loaded_from_disk, monkeypatch):
    loaded_from_disk()
    source = cache._source

    def edit(name):
        monkeypatch.setattr(
            cache, "_source", lambda module: source(module) + b"#" * (module == name)
        )

    edit("ensemblemcmc.ensemble.state")
    assert loaded_from_disk()
    edit("ensemblemcmc.rng.words")
    assert not loaded_from_disk()


def test_a_truncated_entry_is_compiled_again(loaded_from_disk, tmp_path):
    loaded_from_disk()
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [loaded_from_disk(), loaded_from_disk()] == [False, True]


def test_source_that_changed_under_a_running_process_is_not_its_stamp(monkeypatch):
    module = "ensemblemcmc.rng.words"
    read = cache._source.__wrapped__
    monkeypatch.setattr(cache, "_STARTED", float("inf"))
    installed = read(module)
    assert read(module) == installed
    monkeypatch.setattr(cache, "_STARTED", 0.0)
    assert read(module) != installed
