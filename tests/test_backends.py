"""What every backend must do. A zip is held to the reading half."""

import random
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from minio_server import new_prefix, point_at, running_minio

from sealrun.store.backend import lies_inside, open_backend
from sealrun.store.errors import Damaged, Refused
from sealrun.store.threads import map_in_threads

LARGE = random.Random(0).randbytes(6 << 20)
CONTENT = {
    "sealrun.json": b"{}",
    "empty": b"",
    "objects/ab/large": LARGE,
    "objects/ab/small": b"twelve bytes",
    "objects-beside/key": b"x",
    **{f"many/{number}": b"%d" % number for number in range(1005)},
}


def new_location(kind, folder, monkeypatch):
    if kind == "folder":
        return str(folder / "store")
    point_at(running_minio().port, monkeypatch)
    return new_prefix()


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path, monkeypatch):
    return new_location(request.param, tmp_path, monkeypatch)


@pytest.fixture
def backend(location):
    with closing(open_backend(location)) as opened:
        yield opened


@pytest.fixture(scope="module", params=["folder", "s3", "zip"])
def filled(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    with pytest.MonkeyPatch.context() as monkeypatch:
        if request.param == "zip":
            with zipfile.ZipFile(location := folder / "store.zip", "w") as archive:
                for key, data in CONTENT.items():
                    archive.writestr(key, data)
        else:
            with closing(open_backend(location := new_location(request.param, folder, monkeypatch))) as writer:
                assert all(map_in_threads(lambda key: writer.create(key, CONTENT[key]), list(CONTENT), 8))
                writer.sync()
        reader = open_backend(location)
    with closing(reader):
        yield reader


@pytest.mark.parametrize("key", ["empty", "objects/ab/small", "objects/ab/large"])
def test_a_read_gives_the_bytes_up_to_exactly_the_limit(filled, key):
    data = filled.read(key, len(CONTENT[key]))
    assert type(data) is bytes
    assert data == CONTENT[key]


@pytest.mark.parametrize("key", ["objects/ab/small", "objects/ab/large"])
def test_one_byte_over_the_limit_is_damage(filled, key):
    with pytest.raises(Damaged, match=f"{key} has {len(CONTENT[key]):,} bytes"):
        filled.read(key, len(CONTENT[key]) - 1)


@pytest.mark.parametrize("key", ["absent", "objects/ab/smal", "objects/cd/absent", "empty/below"])
def test_a_missing_key_reads_as_none(filled, key):
    assert filled.read(key, 100) is None


def test_a_listing_has_each_of_over_a_thousand_keys_once(filled):
    assert sorted(filled.keys()) == sorted(CONTENT)
    assert not filled.is_empty()


def test_a_folder_lists_its_own_keys_only(filled):
    assert sorted(filled.keys("objects")) == ["objects/ab/large", "objects/ab/small"]
    assert list(filled.keys("object")) == list(filled.keys("absent")) == []


def test_reads_may_overlap(filled):
    keys = [f"many/{number}" for number in range(150)]
    assert map_in_threads(lambda key: filled.read(key, 10), keys, filled.readers) == [CONTENT[key] for key in keys]


def test_a_new_store_is_empty_and_opening_writes_nothing(backend):
    assert backend.read("sealrun.json", 100) is None
    backend.sync()
    assert backend.is_empty()
    assert list(backend.keys()) == []


@pytest.mark.parametrize("data", [b"", b"first", LARGE], ids=["empty", "small", "large"])
def test_a_key_is_created_once_and_never_replaced(backend, location, data):
    assert backend.create("a/key", data)
    assert not backend.create("a/key", data)
    with closing(open_backend(location)) as other:
        assert not other.create("a/key", data[::-1] + b"second")
        assert other.read("a/key", len(data)) == data
        assert list(other.keys()) == ["a/key"]


def test_a_store_with_a_longer_name_is_another_store(backend, location):
    with closing(open_backend(f"{location}-2")) as neighbour:
        assert neighbour.create("key", b"theirs")
    assert backend.is_empty()
    assert not lies_inside(f"{location}-2", location)
    assert lies_inside(f"{location}/2", f"{location}/")


def test_the_location_opens_the_same_store_whatever_its_name(location):
    with closing(open_backend(f"{location}/ré sultats%20*/")) as odd, closing(open_backend(odd.location)) as again:
        odd.create("key", b"here")
        assert again.read("key", 4) == b"here"
        assert list(again.keys()) == ["key"]


@pytest.mark.parametrize("size", [1, 300_000])
def test_of_sixteen_racing_writers_one_wins_and_none_reads_a_part(location, size):
    rounds, start = 6, threading.Barrier(16, timeout=60)

    def race(writer):
        seen = []
        with closing(open_backend(location)) as own:
            for slot in range(rounds):
                start.wait()
                won = own.create(f"slots/{slot}", bytes([writer]) * size)
                seen.append((won, own.read(f"slots/{slot}", size)))
        return seen

    with ThreadPoolExecutor(16) as pool:
        for seen in zip(*pool.map(race, range(16)), strict=True):
            (winner,) = [writer for writer, (won, _) in enumerate(seen) if won]
            assert {data for _, data in seen} == {bytes([winner]) * size}


def test_a_zip_is_never_written_to(tmp_path):
    zipfile.ZipFile(tmp_path / "store.zip", "w").close()
    with closing(open_backend(tmp_path / "store.zip")) as archive, pytest.raises(Refused, match="cannot be written"):
        archive.create("key", b"")
