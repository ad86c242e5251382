"""Sessions on the CPU."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stateful import WORDS, Reference, check, compiled

import hexir


@pytest.fixture(scope="module")
def module():
    return hexir.load(compiled())


def test_a_session_keeps_its_state_until_it_is_rewound_or_reset(module):
    session, reference = module.session(), Reference()
    for ids in ([3, 1, 4], [1], [5], [9, 2]):
        check(session, reference, ids)
    session.rewind(2)
    reference.rewind(2)
    check(session, reference, [6, 5])
    session.reset()
    check(session, Reference(), [8])


def test_a_module_starts_from_fresh_state_at_each_call(module):
    for ids in ([3, 1], [4], [3, 1]):
        check(module, Reference(), ids)


def test_a_full_context_is_refused_with_numbers_and_the_session_goes_on(module):
    session, reference = module.session(), Reference()
    check(session, reference, range(10))
    with pytest.raises(
        hexir.HexirError, match="full: it holds 10 of 12 places, and this run needs 3"
    ):
        session.run({"ids": [1, 2, 3]})
    check(session, reference, [1, 2])


def test_a_run_that_fails_or_times_out_changes_no_state(module):
    session, reference = module.session(), Reference()
    check(session, reference, [3, 1])
    with pytest.raises(hexir.HexirError, match="out of range"):
        session.run({"ids": [2, WORDS]})
    with pytest.raises(TimeoutError):
        session.run({"ids": [7, 7, 7]}, timeout=0)
    check(session, reference, [4])


@pytest.mark.parametrize("length", [-1, 3, 1.0, "1", 1 << 64])
def test_rewinding_to_a_place_that_is_not_there_is_refused(module, length):
    session, reference = module.session(), Reference()
    check(session, reference, [3, 1])
    with pytest.raises(hexir.HexirError, match="rewind"):
        session.rewind(length)
    check(session, reference, [4])


def test_eight_sessions_on_eight_threads_give_what_each_gives_alone(module):
    def converse(seed):
        session, random = module.session(), np.random.default_rng(seed)
        outputs = []
        for _ in range(10):
            session.reset()
            outputs += [
                session.run({"ids": random.integers(WORDS, size=n)})["y"] for n in (4, 1, 1, 2)
            ]
        return np.concatenate(outputs, 1)

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(
            list(pool.map(converse, range(8))), list(map(converse, range(8)))
        )


def test_a_session_outlives_its_module_and_is_not_copied(module):
    session = pickle.loads(pickle.dumps(module)).session()
    check(session, Reference(), [1])
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(session)


def test_metadata_travels_in_the_file(module):
    assert [module._metadata(key) for key in ("words", "empty", "other")] == [
        b"one\0two",
        b"",
        None,
    ]
