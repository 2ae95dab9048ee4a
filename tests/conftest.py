import pytest
from hypothesis import HealthCheck, settings

from tests import data

settings.register_profile(
    "quick", max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(params=list(data.MODELS))
def kind(request):
    """Each kind of model in turn."""
    return request.param
