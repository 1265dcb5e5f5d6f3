"""The disk cache, and the library that is built into it for PyTorch."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cucatch.integrations.torch.allocator import build_tracker
from cucatch.toolchain import cache

DATA = random.Random(0).randbytes(200)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CUCATCH_CACHE_DIR", str(tmp_path))
    return tmp_path


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_key_depends_on_each_part_and_on_cucatchs_code(monkeypatch):
    keys = [cache.make_key("a", "b"), cache.make_key("ab")]
    monkeypatch.setattr(cache, "code_digest", lambda: "the next version")
    assert len({*keys, cache.make_key("ab")}) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:80] + bytes([data[80] ^ 1]) + data[81:],
        lambda data: data.replace(b"cache ", b"cache 9"),
    ],
    ids=["empty", "truncated", "one bit", "another format"],
)
def test_corrupt_entry_is_a_miss_and_is_replaced(folder, damage):
    key = cache.make_key("damaged")
    cache.store(key, DATA)
    [entry] = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load(key) is None
    cache.store(key, DATA)
    assert cache.load(key) == DATA


def test_readers_never_see_half_an_entry():
    key = cache.make_key("shared")
    versions = [random.Random(seed).randbytes(100_000) for seed in range(4)]
    cache.store(key, versions[0])

    def churn(data):
        return all(cache.store(key, data) or cache.load(key) in versions for _ in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(churn, versions))


def test_cache_is_bounded_and_keeps_what_is_in_use(folder, monkeypatch):
    monkeypatch.setenv("CUCATCH_CACHE_MEGABYTES", "1")
    favourite = cache.make_key("favourite")
    cache.store(favourite, b"kept")
    for seed in range(300):
        cache.store(cache.make_key(str(seed)), random.Random(seed).randbytes(8000))
        assert cache.load(favourite) == b"kept"
    assert 1 << 19 < sum(path.stat().st_size for path in entries(folder)) <= 1 << 20


def test_entry_that_cannot_be_written_is_only_a_miss(folder):
    (folder / "ptx").write_text("in the way")
    cache.store(cache.make_key("lost"), DATA)
    assert cache.load(cache.make_key("lost")) is None


def test_pytorchs_tracker_is_reused_until_it_is_damaged(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libc10_cuda.so").touch()
    monkeypatch.setenv("CUCATCH_CACHE_DIR", str(tmp_path / "cache"))
    # Each build writes another number to the last argument, which is the output.
    monkeypatch.setenv("CXX", "sh -c 'for last; do :; done; echo $$ > \"$last\"'")
    library = build_tracker(tmp_path, cxx11_abi=True)
    first = library.read_bytes()
    assert build_tracker(tmp_path, cxx11_abi=True).read_bytes() == first
    library.write_bytes(first[:-1])
    assert not build_tracker(tmp_path, cxx11_abi=True).read_bytes().startswith(first[:-1])


def test_of_those_that_need_a_library_at_once_one_builds_it(tmp_path):
    library, builds = tmp_path / "new" / "library.so", []

    def build():
        builds.append(time.sleep(0.05))
        library.write_bytes(b"code")
        cache.seal_library(library)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cache.build_once(library, build), range(4)))
    assert len(builds) == 1 and cache.is_sealed(library)
