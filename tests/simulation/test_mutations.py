"""The simulation's checks can fail."""

import pytest

from harness import REPOSITORY
from mutate import MUTATIONS, first_catch


def test_every_mutation_still_applies():
    for mutation in MUTATIONS.values():
        source = (REPOSITORY / "recovery" / mutation.file).read_text()
        assert all(original in source for original in mutation.substitutions), mutation.flaw


@pytest.mark.full
@pytest.mark.parametrize("rule", MUTATIONS)
def test_a_rule_that_is_broken_on_purpose_is_caught_by_its_own_check(rule):
    assert first_catch(rule)
