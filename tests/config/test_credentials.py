import base64
import contextlib
import json
import re
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.model.credentials import is_credential
from scheduler.model.masking import Masker
from scheduler.model.settings import settings_from
from scheduler.model.spec import origin_of, spec_from
from tests.support.programs import job_file, lines_of, sluiceway
from tests.support.server import Reply

KEY = "plantedvalueofthekey"  # no digit and no prefix, so only its name gives it away
NAMES = st.text("aA-_é1 ", min_size=1, max_size=3)
HEADERS = st.sampled_from(["Authorization", "A-Authorization", "a_authorization", "Key", "A-Key"])


def everything_written(*also, but=()):
    files = [path for path in Path().rglob("*") if path.is_file() and path.name not in but]
    return b"".join([*(path.read_bytes() for path in files), *map(str.encode, also)])


@given(st.lists(st.tuples(st.none() | NAMES, st.sampled_from(["headers", "env"]), HEADERS)))
def test_each_typed_key_keeps_its_own_value_whatever_things_are_called(places):
    secrets, settings, history = Secrets(), settings_from({}), []
    for number, (lane, group, name) in enumerate(places):
        settings = secrets.take_from(settings.changed({group: {name: f"key {number}"}}, lane))
        history.append((settings, lane, group, name, f"key {number}"))
    for settings, lane, group, name, value in history:  # A cancelled change goes back to these.
        table = settings if lane is None else settings.lanes[lane]
        assert secrets.fill(getattr(table, group)[name]) == value


def two_lanes(serve):
    servers = {"api-eu": serve(), "api_eu": serve()}
    Path("s.toml").write_text(
        "".join(
            f'[lanes.{name}]\nbase_url = "{server.url}"\nheaders.Authorization = "key of {name}"\n'
            for name, server in servers.items()
        )
    )
    return servers, job_file([server.url for server in servers.values()] * 2)


def assert_each_got_its_own(servers):
    for name, server in servers.items():
        assert [request.headers["authorization"] for request in server.log] == [
            f"key of {name}"
        ] * 2


def test_lanes_with_similar_names_each_send_their_own_key(serve):
    servers, jobs = two_lanes(serve)
    sluiceway("run", jobs, "--config", "s.toml", "--trial", 2, "--run-file", "r", status=3)
    sluiceway("resume", "r", "--config", "s.toml")
    assert_each_got_its_own(servers)


def test_a_stored_run_whose_lanes_shared_a_name_asks_for_each_key(serve, monkeypatch):
    servers, jobs = two_lanes(serve)
    sluiceway("run", jobs, "--config", "s.toml", "--trial", 2, "--run-file", "r", status=3)
    with contextlib.closing(sqlite3.connect("r", isolation_level=None)) as db:
        [saved] = db.execute("SELECT value FROM meta WHERE key = 'settings'").fetchone()
        shared = re.sub(r"_AUTHORIZATION\w*", "_AUTHORIZATION", saved)
        db.execute("UPDATE meta SET value = ? WHERE key = 'settings'", (shared,))
    monkeypatch.setenv("SLUICEWAY_API_EU_AUTHORIZATION", "key of one of them")
    said = sluiceway("resume", "r", status=2).said
    for variable, lane in re.findall(r"(\w+) \(Authorization of the lane (\S+)\)", said):
        monkeypatch.setenv(variable, f"key of {lane}")
    sluiceway("resume", "r")
    assert_each_got_its_own(servers)


def test_a_key_for_every_lane_keeps_one_origin_when_a_lane_is_edited():
    secrets, pins = Secrets(), {}
    settings = secrets.take_from(settings_from({"lanes": {"*": {"headers": {"X-Key": KEY}}}}))
    Router(settings, secrets, pins).admit(spec_from({"url": "http://one.test/"}))
    for lane in ("one.test", "two.test"):
        settings = settings.changed({"slots": 2}, lane)
    router = Router(settings, secrets, pins)
    allowed = [
        host
        for host in ("one.test", "two.test")
        for owner in router.config(host).credentials
        if router.may_have_credentials(owner, host, origin_of(f"http://{host}"))
    ]
    assert allowed == ["one.test"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[(name, "abc") for name in ("Authentication", "X-AuthToken", "X-Passphrase", "X-AppKey")],
        *[(name, "abc") for name in ("Ocp-Apim-Subscription-Key", "X-Hmac", "GH_PAT", "DB_PASS")],
        ("X-Custom", "token abc"),
        ("X-Custom", 'OAuth realm="a", nonce="b"'),
        ("X-Custom", "9f8Zq2LmT4vB7nXc1RdK5sWe"),
    ],
)
def test_what_looks_like_a_credential_is_one(name, value):
    assert is_credential(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Author", "Ada"),
        ("Idempotency-Key", "9f8Zq2LmT4vB7nXc1RdK5sWe"),
        ("X-Request-Id", "9f8Zq2LmT4vB7nXc1RdK5sWe"),
        ("If-Match", "9f8Zq2LmT4vB7nXc1RdK5sWe"),
        ("X-Tenant", "123e4567-e89b-12d3-a456-426614174000"),
        ("X-Title", "Key results of the year"),
        ("anthropic-beta", "token-efficient-tools-2025-02-19"),
        ("Accept", "application/vnd.github+json"),
    ],
)
def test_what_only_identifies_is_no_credential(name, value):
    assert not is_credential(name, value)


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("header", [f"Authentication: {KEY}", f"Cookie: a=b; sid={KEY}"])
def test_a_key_that_the_server_echoes_reaches_no_file(serve, monkeypatch, header, status):
    monkeypatch.setenv("SLUICEWAY_DEBUG", "1")
    server = serve(lambda _: Reply(status, {"message": f"you sent {KEY}"}, {"x-echo": KEY}))
    options = ["-H", header, "--retries", 0, "--run-file", "r"]
    done = sluiceway("run", job_file([server.url]), *options, status=int(status != 200))
    for name in ("o.csv", "o.html"):
        sluiceway("export", "r", "--out", name)
    written = everything_written(done.said, done.out)
    assert KEY in str(server.log[0].headers)
    assert b"you sent" in written and KEY.encode() not in written


def test_a_key_inside_a_job_is_sent_and_stored_but_reaches_no_log_or_export(serve):
    server = serve(lambda _: Reply(400, {"message": f"{KEY} is wrong"}))
    jobs = [
        {"url": server.url, "json": {"api_key": KEY, "max_tokens": 5, "key": "colour"}},
        {"url": server.url, "json": {"auth": {"clientSecret": KEY}}},
        {"url": server.url, "body": f"user=ada&user_password={KEY}"},
        {"url": server.url, "body": f"<login><password>{KEY}</password></login>"},
        {"command": ["sh", "-c", 'echo "bad $2" >&2; exit 1', "sh", "--api-key", KEY]},
    ]
    options = [job_file(jobs), "--allow-commands"]
    done, checked = (
        sluiceway("run", *options, "--run-file", "r", status=1),
        sluiceway("check", *options),
    )
    for name in ("o.csv", "o.html"):
        sluiceway("export", "r", "--out", name)
    sluiceway("export", "r", "--out", "failed.jsonl", "--out-format", "failures")
    assert all(KEY.encode() in request.body for request in server.log)
    written = everything_written(done.said, done.out, checked.out, but=("r", "jobs.jsonl"))
    assert b"is wrong" in written and KEY.encode() not in written
    kept = lines_of(Path("failed.jsonl").read_text())[0]["json"]
    assert kept == {"api_key": "***", "max_tokens": 5, "key": "colour"}


def test_a_column_of_keys_is_left_out_of_the_results(serve):
    Path("rows.csv").write_text(f"name,api_key\nada,{KEY}\n")
    server = serve()
    done = sluiceway(
        "run", "rows.csv", "--url", server.url, "-H", "X-Key: {{api_key}}", "--run-file", "r"
    )
    sluiceway("export", "r", "--out", "o.csv")
    assert server.log[0].headers["x-key"] == KEY
    assert "ada" in done.out and KEY not in done.out + Path("o.csv").read_text()


def test_the_password_inside_a_basic_header_is_known_too():
    (masker := Masker()).learn("Basic " + base64.b64encode(f"ada:{KEY}".encode()).decode())
    assert masker.known(f"wrong password {KEY}") == "wrong password ***"


LABELLED = st.lists(
    st.sampled_from([*'a"\\ ', "token=", "&pwd=", " --token ", "<token>", "</", "://", "@"])
).map("".join)


@given(LABELLED, LABELLED)
def test_masked_json_is_still_json(first, second):
    spec = spec_from({"url": "http://a.test", "json": {"a": first, "token": second, "b": 1}})
    assert json.loads(bytes(spec.masked(Masker()).json)).keys() == {"a", "token", "b"}


def test_a_successful_reply_keeps_values_that_may_be_its_data():
    secrets = Secrets()
    for name, value in {"TENANT": "acme-corporation", "PIN": "2024", "MY_KEY": KEY}.items():
        secrets.set(name, value)
    reply = f"acme-corporation 2024 {KEY}".encode()
    assert secrets.masker.known_in_data(reply) == b"acme-corporation 2024 ***"


def test_a_job_file_cannot_name_a_variable(serve, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server, named = serve(), "${MY_KEY}"
    jobs = [
        {"url": f"{server.url}/{named}", "headers": {"X-Key": named}, "json": [named]},
        {"command": ["sh", "-c", 'echo "$0 $COPY"', named], "env": {"COPY": "$MY_KEY"}},
    ]
    results = lines_of(sluiceway("run", job_file(jobs), "--allow-commands", "--slots", 1).out)
    [request] = server.log
    assert request.headers["x-key"] == named and KEY not in repr(request)
    assert results[1]["body"] == f"{named} $MY_KEY\n"


def test_ordinary_data_is_left_whole_whatever_its_column_or_header_is_called(serve):
    reply = {"account": 123456789012, "owner": "alice@example.com", "site": "www.example.com"}
    row = {
        "token": "0x52908400098527886E0F7030",
        "credentials": "MD PhD",
        "has_password": "yes",
        "note": "use --token flag",
    }
    Path("rows.csv").write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
    headers = [
        "X-Auth-Account: 123456789012",
        "X-Auth-Email: alice@example.com",
        "Cookie: sid=abc; site=www.example.com",
    ]
    options = ["--url", serve(lambda _: Reply(body=reply)).url, "--run-file", "r"]
    [result] = lines_of(sluiceway("run", "rows.csv", *options, *(f"-H{h}" for h in headers)).out)
    sluiceway("export", "r", "--out", "o.csv")
    assert (json.loads(result["body"]), result["meta"]) == (reply, row)
    assert ",".join(row.values()) in Path("o.csv").read_text()


@pytest.mark.parametrize(
    "job",
    [{"url": "http://a.test/?api_key=***"}, {"url": "http://a.test", "json": {"token": "***"}}],
)
def test_a_mask_from_an_export_is_not_sent_as_a_key(job):
    router = Router(settings_from({}), Secrets(), {})
    router.admit(spec_from({"url": "http://a.test/?q=***", "json": {"text": "***"}}))
    with pytest.raises(ValueError, match="put the real one back"):
        router.admit(spec_from(job))


def test_with_two_accounts_on_one_host_a_job_must_say_which():
    lanes = {n: {"base_url": "http://a.test", "headers": {"X-Key": f"key {n}"}} for n in "ab"}
    router = Router(settings_from({"lanes": lanes}), Secrets(), {})
    assert router.admit(spec_from({"url": "/x", "lane": "b"}))[0] == "b"
    with pytest.raises(ValueError, match="say which lane"):
        router.admit(spec_from({"url": "/x"}))


def test_a_new_lane_with_its_own_address_is_not_given_the_key_for_every_lane():
    every = {"base_url": "http://a.test", "slots": 2, "headers": {"X-Key": KEY, "X-Team": "blue"}}
    settings = settings_from({"lanes": {"*": every}}).changed({"base_url": "http://b.test"}, "b")
    assert (settings.lanes["b"].slots, settings.lanes["b"].headers) == (2, {"X-Team": "blue"})


def test_a_refused_resume_leaves_the_run_as_it_was(serve):
    server, key = serve(), ["-H", f"Authorization: Bearer {KEY}"]
    options = ["--base-url", server.url, "--price-request", 1, "--budget", 2, "--run-file", "r"]
    sluiceway("run", job_file(["/a"] * 9), *options, *key, status=3)
    sluiceway("resume", "r", "--budget", 100, "-H", "Authorisation: typo", status=2)
    assert (
        "cannot move them"
        in sluiceway("resume", "r", "--base-url", serve().url, *key, status=2).said
    )
    assert "--budget DOLLARS" in sluiceway("resume", "r", *key, status=3).said
    assert len(server.log) == 2


def test_a_stored_header_that_now_counts_as_a_credential_still_reaches_every_host(serve):
    servers = [serve(), serve()]
    jobs = job_file([server.url for server in servers] * 2)
    sluiceway("run", jobs, "-H", "X-Plain: abc", "--trial", 1, "--run-file", "r", status=3)
    with contextlib.closing(sqlite3.connect("r", isolation_level=None)) as db:
        db.execute(
            "UPDATE meta SET value = replace(value, 'X-Plain', 'Authentication')"
            " WHERE key = 'settings'"
        )
    sluiceway("resume", "r")
    assert [server.log[-1].headers["authentication"] for server in servers] == ["abc"] * 2
