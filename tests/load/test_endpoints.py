from scheduler.load.endpoints import MOST_ENDPOINTS, endpoints_of
from scheduler.model.masking import Masker
from scheduler.model.spec import JobSpec


def grouped(urls, pattern=None):
    return endpoints_of([JobSpec(url=url) for url in urls], pattern, Masker())


def test_hosts_are_named_only_if_there_are_several_and_without_their_logins():
    assert grouped(["http://a/x?n=1", "http://a/x?n=2"]) == (["GET /x"], [0, 0])
    assert grouped(["http://me:secret@a/x", "http://b/x"])[0] == ["GET a/x", "GET b/x"]


def test_a_request_with_a_body_is_a_post():
    assert endpoints_of([JobSpec(url="http://a/x", body="1")], None, Masker())[0] == ["POST /x"]


def test_a_blank_that_holds_data_is_one_endpoint_and_one_that_holds_routes_is_several():
    names = [f"http://a/users/name-{n}" for n in range(30)]
    assert grouped(names, "http://a/users/{{name}}")[0] == ["GET /users/{{name}}"]
    assert grouped(["http://a/x", "http://a/y"], "http://a/{{path}}")[0] == ["GET /x", "GET /y"]


def test_the_rarest_of_very_many_are_counted_together():
    names, indexes = grouped([f"http://a/page-{n}" for n in range(500)] + ["http://a/home"] * 2)
    assert (len(names), names[indexes[-1]], names[indexes[400]]) == (
        MOST_ENDPOINTS,
        "GET /home",
        "All others",
    )
