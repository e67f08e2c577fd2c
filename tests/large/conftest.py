"""The models that people really run. The first `make test-large` fetches and converts them."""

import pytest

from dev.harness import SMOLLM2_LARGE, SMOLLM3, pulled


@pytest.fixture(scope="session")
def smollm3():
    return pulled(SMOLLM3)


@pytest.fixture(scope="session")
def smollm2_large():
    return pulled(SMOLLM2_LARGE)
