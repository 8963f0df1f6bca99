import pytest

from scheduler.api.plan import Plan
from scheduler.api.remote import RemoteControl
from scheduler.session.attaching import attach
from scheduler.session.opening import open_run
from tests.contracts.runs import RUN, Run


@pytest.fixture(params=["local", "remote"])
async def run(request):
    owner = await open_run(Plan(settings={"slots": 1, "retries": 0}, run_file=RUN, in_window=True))
    control = owner if request.param == "local" else await attach(RUN)
    assert isinstance(control, RemoteControl) == (request.param == "remote")
    yield Run(control, owner)
    await control.close()
    await owner.close()
