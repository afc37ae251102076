import pytest
from decoders import trained_decoder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    return trained_decoder(tmp_path_factory.mktemp("decoders") / "trained")
