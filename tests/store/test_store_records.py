"""Reading and writing records, in both file and in-memory stores."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from commonfinder.store import Store, StoreError

KEY = bytes(range(32))
INITIAL_CHANGES = [("friend", "bo", b"2"), ("friend", "al", b"1"), ("card", "al", b"3")]


@pytest.fixture(params=["file", "memory"])
def store(request, tmp_path):
    with ThreadPoolExecutor(1) as executor:
        if request.param == "file":
            future = executor.submit(Store.open, tmp_path / "p", key=KEY, initial=INITIAL_CHANGES)
        else:
            future = executor.submit(Store.in_memory, INITIAL_CHANGES)
    with future.result() as store:
        yield store


def test_read_returns_one_kind_in_key_order(store):
    assert list(store.read("friend")) == [("al", b"1"), ("bo", b"2")]
    assert list(store.read("digest")) == []


def test_changes_apply_in_order(store):
    large_value = bytes(range(256)) * 400
    store.write(
        [
            ("friend", "al", None),
            ("friend", "nobody", None),
            ("friend", "bo", None),
            ("friend", "bo", b""),
            ("friend", "åse", b"first"),
            ("friend", "åse", large_value),
        ]
    )
    assert dict(store.read("friend")) == {"bo": b"", "åse": large_value}
    assert dict(store.read("card")) == {"al": b"3"}


def test_failed_write_rolls_back_and_next_write_succeeds(store):
    def generate_changes():
        yield "friend", "al", None
        yield "friend", "cy", b"4"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.write(generate_changes())
    store.write([("friend", "di", b"5")])
    assert dict(store.read("friend")) == {"al": b"1", "bo": b"2", "di": b"5"}


def test_write_accepts_generator_over_read(store):
    store.write(("friend", key + "2", value) for key, value in store.read("friend"))
    assert [key for key, _ in store.read("friend")] == ["al", "al2", "bo", "bo2"]


def test_closed_store_raises_store_error(store):
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.read("friend")
    with pytest.raises(StoreError, match="closed"):
        store.write([])


def test_in_memory_stores_are_isolated():
    with Store.in_memory(INITIAL_CHANGES), Store.in_memory([]) as other:
        assert list(other.read("friend")) == []
