import pytest

from bidsnet.testing import check_step, steps_of


@pytest.mark.parametrize("name", steps_of("bidsnet-example"))
def test_conformance(name):
    check_step(name)
