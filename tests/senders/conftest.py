from functools import partial

import pytest

from sluiceway import Dispatcher


@pytest.fixture(params=["pyreqwest", "httpx"])
def dispatcher(request):
    return partial(Dispatcher, transport=request.param)
