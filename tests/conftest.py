import pytest

from tests.servers import Mosquitto


@pytest.fixture
def mosquitto(tmp_path):
    """A running broker whose queues are long enough that a slow machine loses nothing."""
    with Mosquitto(tmp_path, Mosquitto.ROOMY) as broker:
        yield broker
