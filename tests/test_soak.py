"""The soak finds a wrong result in each of its loads, and says where it is."""

import re

import pytest
from qualifying import outcome, qualify, reasons, rows, untested, values

__all__ = ["qualify"]

SOAK = ("--stages", "soak")
ELEMENT = r"out\[([\d,]+)\] is 0x(\w+) and not 0x(\w+): bit (\d+)"


def first_mismatch(run):
    assert outcome(run) == (1, {"soak": "fail"})
    return rows(run, "soak")["mismatch 1"]


def damage(note):
    """The element and the bit that a mismatch names. The two values must differ in just that."""
    element, got, expected, bit = re.search(ELEMENT, note).groups()
    assert int(got, 16) ^ int(expected, 16) == 1 << int(bit)
    return element, int(bit)


def test_a_sound_card_carries_every_load_that_it_has_a_kernel_for(qualify):
    run = qualify("versatile", *SOAK)
    assert outcome(run) == (0, {})
    found = values(run, "soak")
    judged = [name for name, value in found.items() if value == "judged right"]
    assert judged[3:] == ["fp8 matmul", "int8 matmul", "attention", "exp"] and len(judged) == 7
    assert found["multiprocessors compared"] == 8 and found["pulses"] >= 1
    assert "under sustained load: log, sin, tanh\n" in untested(run)


@pytest.mark.parametrize(
    ("fault", "load", "element"),
    [
        ("bad-fp8=4", "fp8 matmul", "3,17"),
        ("bad-int8=4", "int8 matmul", "3,17"),
        ("bad-attention=4", "attention", "0,0,3,17"),
        ("bad-exp=4", "exp", "3,17"),
    ],
)
def test_one_flipped_bit_is_named_with_its_element(qualify, fault, load, element):
    """The first three runs are a warm-up, a timing, and the one that is judged."""
    mismatch = first_mismatch(qualify(f"versatile {fault}", *SOAK, "--duration", "0.01"))
    assert mismatch["value"] == "transient" and mismatch["note"].startswith(f"{load} on plain after")
    assert damage(mismatch["note"]) == (element, 1)
    assert "The multiprocessor is unknown" in mismatch["note"]


def test_a_first_run_that_the_judge_fails_is_no_model_for_the_others(qualify):
    run = qualify("versatile dull-exp", *SOAK, "--duration", "0.01")
    mismatch = first_mismatch(run)
    assert mismatch["value"] == "judged wrong" and "16384 of 16384 elements wrong" in mismatch["note"]
    assert "exp on" not in values(run, "soak")["loads"]


def test_a_fault_of_the_lowest_bits_shows_only_with_full_mantissas(qualify):
    mismatch = first_mismatch(qualify("bad-low-bits", *SOAK))
    assert mismatch["note"].startswith("full-mantissa f32 matmul") and damage(mismatch["note"]) == ("0,0", 0)


def test_a_wrong_exact_product_is_traced_to_its_element(qualify):
    """The millionth element is in the 62nd product."""
    mismatch = first_mismatch(qualify("flips", *SOAK, "--duration", "20"))
    assert damage(mismatch["note"]) == ("{},{}".format(*divmod(999_999 % 128**2, 128)), 0)
    repeated = first_mismatch(qualify("bad-operand", *SOAK, "--duration", "60"))
    assert repeated["value"] == "repeatable" and damage(repeated["note"]) == ("0,0", 0)


def test_a_card_that_fails_only_on_waking_fails_in_the_pulses(qualify):
    run = qualify("droops", *SOAK)
    assert outcome(run) == (1, {"soak": "fail"})
    assert "full-mantissa bf16 matmul on plain in a pulse" in reasons(run)


@pytest.mark.parametrize(("faults", "kind"), [("bad-unit=5", "repeatable"), ("bad-unit=5 tired=5", "transient")])
def test_a_multiprocessor_that_differs_from_the_others_is_named(qualify, faults, kind):
    mismatch = first_mismatch(qualify(faults, *SOAK))
    assert mismatch["value"] == kind
    assert "multiprocessor 5 differs from the others in its f64 arithmetic, at thread 70: bit 41" in mismatch["note"]


def test_after_a_kernel_s_mismatch_the_multiprocessors_are_tested_at_once(qualify):
    """The fault of the unit comes so late that only the search meets it."""
    run = qualify("versatile bad-fp8=4 bad-unit=6 tired=15", *SOAK, "--duration", "0.01")
    note = first_mismatch(run)["note"]
    assert note.startswith("fp8 matmul") and "just after, multiprocessor 6 differs" in note
    assert note in reasons(run) and reasons(run).count("mismatch 1") == 1


def test_a_device_with_the_first_release_s_probes_is_still_accepted_or_rejected(qualify):
    run = qualify("old-probes")
    assert outcome(run) == (0, {})
    assert "full-mantissa bf16 matmul" in untested(run) and "all links at once" in untested(run)
    assert (
        "1 of 1 products were wrong" in first_mismatch(qualify("old-probes flips", *SOAK, "--duration", "20"))["note"]
    )
