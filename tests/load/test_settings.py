"""A load test obeys each setting as a batch does, or says that it does not. The server judges."""

import asyncio
import ssl
import sys
from pathlib import Path

import pytest
import trustme

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.load.experiment import Experiment
from scheduler.load.targets import read_targets
from scheduler.model.errors import InputError
from scheduler.model.inputs import ReadOptions
from scheduler.model.load_profile import profile_from
from scheduler.model.settings import settings_from, with_default_slots
from scheduler.senders.load.processes import SenderProcesses
from tests.load.simulated import Host, heading
from tests.support.programs import job_file, nginx
from tests.support.server import Reply

on_both_transports = pytest.mark.parametrize("transport", ["pyreqwest", "httpx"])


def experiment(target, settings, host=None, **profile):
    """Six requests, unless the profile says otherwise."""
    secrets = Secrets()
    router = Router(secrets.take_from(with_default_slots(settings_from(settings))), secrets, {})
    targets = read_targets(target, ReadOptions(), router)
    profile = profile_from({"rate": 100, "duration": 0.06, **profile})
    sender = SenderProcesses(targets.requests, targets.template, profile, router)
    return Experiment(host or Host(), sender, targets, profile, heading(sender.longest_timeout))


def load(*arguments, **options):
    async def run():
        return await experiment(*arguments, **options).run()

    return asyncio.run(run()).result


def header_values(server, name):
    return [request.headers.get(name) for request in server.log]


def token_command(then="print(f'token-{runs}')"):
    count = "f = open('runs', 'a'); f.write('x'); runs = f.tell(); f.close()"
    return [sys.executable, "-c", f"import sys, time; {count}; {then}"]


@on_both_transports
def test_the_token_command_runs_once_and_signs_every_request(serve, transport):
    server = serve()
    load(server.url, {"token_command": token_command(), "transport": transport})
    assert header_values(server, "authorization") == ["Bearer token-1"] * 6


def test_a_refused_token_is_replaced_and_the_request_is_not_sent_again(serve):
    server = serve(lambda r: Reply(401 if r.headers["authorization"].endswith("-1") else 200))

    async def run():
        test = experiment(
            server.url, {"token_command": token_command()}, rate=None, slots=1, duration=60
        )
        running = asyncio.create_task(test.run())
        await asyncio.to_thread(server.wait_for, 3)
        test.stop()
        return await running

    result = asyncio.run(run()).result
    first, *rest = header_values(server, "authorization")
    assert (first, set(rest)) == ("Bearer token-1", {"Bearer token-2"})
    assert result.statuses == {"200": len(rest), "401": 1}


def test_a_token_command_that_fails_stops_the_test_before_it_sends(serve):
    server = serve()
    with pytest.raises(InputError, match=r"gave no token.*log in first"):
        load(server.url, {"token_command": token_command("sys.exit('log in first')")})
    assert not server.log


def test_a_token_that_cannot_be_renewed_aborts_the_test_with_the_reason(serve):
    server = serve(lambda _: Reply(401))
    command = token_command("sys.exit('logged out') if runs > 1 else print('token-1')")
    result = load(server.url, {"token_command": command}, rate=None, slots=1, duration=60)
    assert "logged out" in result.aborted and len(server.log) == result.statuses["401"] == 1


def test_a_stop_does_not_wait_for_the_token_command(serve):
    server = serve()

    async def run():
        test = experiment(server.url, {"token_command": token_command("time.sleep(50)")})
        running = asyncio.create_task(test.run())
        while not Path("runs").exists():
            await asyncio.sleep(0.01)
        test.stop()
        return await asyncio.wait_for(running, 20)

    assert asyncio.run(run()).result.sent == len(server.log) == 0


def test_a_lanes_token_and_key_go_to_its_own_origin_only(serve):
    home, other = serve(), serve()
    lane = {
        "base_url": home.url,
        "token_command": token_command(),
        "headers": {"X-Api-Key": "key-for-home", "X-Plain": "yes"},
    }
    jobs = job_file([{"url": "/", "lane": "api"}, {"url": other.url, "lane": "api"}])
    load(jobs, {"lanes": {"api": lane}}, duration=0.2)
    names = ("authorization", "x-api-key", "x-plain")
    seen = [{tuple(map(r.headers.get, names)) for r in server.log} for server in (home, other)]
    assert seen == [{("Bearer token-1", "key-for-home", "yes")}, {(None, None, "yes")}]


def test_the_transport_is_the_one_that_a_batch_would_use(serve):
    for transport in ("pyreqwest", "httpx"):
        server = serve()
        load(server.url, {"transport": transport})
        host_is_first = {next(iter(request.headers)) == "host" for request in server.log}
        assert host_is_first == {transport == "httpx"}  # pyreqwest puts it last.


@pytest.mark.parametrize(
    ("rule", "reply", "succeeded", "statuses"),
    [
        ({"text": "fine"}, Reply(body=b"all fine"), 6, {"200": 6}),
        ({"text": "fine"}, Reply(body=b"broken"), 0, {"200 not_success": 6}),
        ({"json_field": "ok", "equals": 1}, Reply(body={"ok": 2}), 0, {"200 not_success": 6}),
        ({"statuses": [201]}, Reply(200), 0, {"200 not_success": 6}),
        ({"statuses": [401]}, Reply(401), 6, {"401": 6}),
        ({"text": "ok"}, Reply(500), 0, {"500": 6}),
    ],
)
def test_the_success_rule_judges_each_reply(serve, rule, reply, succeeded, statuses):
    server = serve(lambda _: reply)
    result = load(server.url, {"success": rule})
    assert (len(server.log), result.succeeded, result.statuses) == (6, succeeded, statuses)
    assert result.valid and result.exit_status() == (0 if succeeded else 1)


def test_each_request_gets_an_idempotency_key_of_its_own(serve):
    server = serve()
    for _ in range(2):
        load(server.url, {"idempotency_key": True})
    assert len(set(header_values(server, "idempotency-key")) - {None}) == 12


def test_an_idempotency_key_that_the_user_wrote_is_kept(serve):
    server = serve()
    load(server.url, {"idempotency_key": True, "headers": {"Idempotency-Key": "mine"}})
    assert header_values(server, "idempotency-key") == ["mine"] * 6


@pytest.mark.parametrize(
    ("of_profile", "of_job", "of_lane"), [(0.1, 50, 50), (None, 0.1, 50), (None, None, 0.1)]
)
def test_the_timeout_is_the_profiles_or_the_jobs_or_the_lanes(serve, of_profile, of_job, of_lane):
    server = serve(lambda _: Reply(delay=5))
    jobs = job_file([{"url": server.url, "timeout": of_job}])
    result = load(jobs, {"timeout": of_lane}, timeout=of_profile, duration=0.01)
    assert (result.statuses, result.profile.timeout) == ({"timeout": 1}, 0.1)


@on_both_transports
def test_requests_go_through_the_proxy(serve, transport):
    server, proxy = serve(), serve()
    load(f"{server.url}/a", {"proxy": proxy.url, "transport": transport})
    assert (server.paths, proxy.paths) == ([], [f"{server.url}/a"] * 6)


@on_both_transports
def test_the_tls_files_are_used(serve, transport):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path("ca.pem")
    client = authority.issue_cert("client.test")
    client.cert_chain_pems[0].write_to_path("client.pem")
    client.private_key_pem.write_to_path("client.key")
    server = serve(tls=context)
    files = {"ca_file": "ca.pem", "client_cert": "client.pem", "client_key": "client.key"}
    assert load(server.url, files | {"transport": transport}).succeeded == len(server.log) == 6


@on_both_transports
def test_bad_tls_files_of_any_lane_stop_the_test_before_it_sends(serve, transport):
    server = serve()
    jobs = job_file([server.url, {"url": f"https://localhost:{server.port}", "lane": "second"}])
    with pytest.raises(InputError, match="TLS or proxy settings of second"):
        load(jobs, {"transport": transport, "lanes": {"second": {"ca_file": "absent.pem"}}})
    assert not server.log


@on_both_transports
def test_the_http_version_is_the_profiles_or_else_the_lanes(tmp_path, transport):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    pem, log = tmp_path / "server.pem", tmp_path / "access.log"
    http = f"log_format plain '$uri $server_protocol'; access_log {log} plain;"
    site = f"ssl_certificate {pem}; ssl_certificate_key {pem}; return 200;"
    cases = {
        "usual": (None, "auto"),
        "lane": (False, "auto"),
        "2": (False, "2"),
        "1": (True, "1.1"),
    }
    with nginx(tmp_path, http, site, "ssl http2") as port:
        for path, (http2, version) in cases.items():
            settings = {"ca_file": "ca.pem", "http2": http2, "transport": transport}
            load(f"https://127.0.0.1:{port}/{path}", settings, http=version)
    expected = {"/usual HTTP/2.0", "/lane HTTP/1.1", "/2 HTTP/2.0", "/1 HTTP/1.1"}
    assert set(log.read_text().splitlines()) == expected


@on_both_transports
def test_without_reuse_each_request_has_its_own_connection(serve, transport):
    server = serve()
    load(server.url, {"transport": transport}, reuse=False, slots=1)
    assert server.accepted == len(server.log) == 6


@on_both_transports
def test_the_cap_on_a_reply_is_kept(serve, transport):
    server = serve(lambda _: Reply(body=b"x" * 2000))
    result = load(server.url, {"transport": transport, "max_reply_bytes": 1000})
    assert result.statuses == {"too_large": 6}


def test_settings_that_would_change_the_load_are_left_out_and_named(serve):
    server = serve(
        lambda r: Reply(302, headers={"location": "/on"}) if len(server.log) % 2 else Reply(503)
    )
    lanes = {"*": {"slots": 1, "follow_redirects": True}, "unused": {"adaptive": True}}
    settings = {"rates": ["1/min"], "retries": 5, "breaker": False, "timeout": 30, "lanes": lanes}
    load(server.url, settings, host := Host())
    assert server.paths == ["/"] * 6
    named = "follow_redirects, rates, retries, slots"
    assert f"These settings do not apply to a load test: {named}" in host.notes


def test_nothing_is_named_when_every_setting_is_obeyed(serve):
    load(serve().url, {"timeout": 30, "headers": {"X-Plain": "yes"}}, host := Host())
    assert [note.split()[0] for note in host.notes] == ["Began", "The"]


def test_a_budget_is_refused(serve):
    with pytest.raises(InputError, match="cannot keep to a budget"):
        load(serve().url, {"budget": 5, "prices": {"per_request": 1}})
