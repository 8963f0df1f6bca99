"""What a run beside curl cannot show: refusals, notes, other shells and limits."""

import pytest

from scheduler.formats.curl.known_options import OPTIONS
from scheduler.formats.text import MAX_LINE
from scheduler.model.errors import InputError, NeedsConsent
from tests.support.reading import URL, read
from tests.support.request_files import notes_of, saved


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-x http://proxy", r"-x \(--proxy\) is not supported: .* set proxy in its settings"),
        ("--digest -u a:b", "--digest is not supported: .* one request"),
        ("--resolve a:1:b", "--resolve is not supported"),
        ("--dat a", "--dat is ambiguous"),
        ("--colour", "--colour is not known"),
        ("-sW", "-W is not known"),
        ("--no-data", "no option --no-data"),
        ("--get=1", "takes no value"),
        ("-H", "-H lacks its value"),
        ("-H Accept: text/plain", "'text/plain' is neither an option nor a URL"),
        ("-d a -F b=c", "either -d or -F"),
        ("-d a -I", "either -d or -I"),
        ("-F a", "name=content"),
        ("-F 'a=b;type=c'", "type=text/plain"),
        ("-F 'a=b;encoder=quoted-printable'", "not supported"),
        ("-F a=@absent", "absent: no such file"),
        ("-F 'a=(' " * 30, "nested more than 20"),
        ("-T f --crlf", "--crlf is not supported with -T"),
        ("-C -", "number of bytes"),
        ("-d @-", "standard input"),
        (r"-H $'A: \xe9'", "'A' holds bytes that are not UTF-8"),
        (r"-H $'A: b\r\nC: d'", "line break"),
        ("-H Host:", "names its host"),
        ("-z someday", "neither a date nor a file"),
        ("--request-target '*'", "only for a path"),
        (f"--path-as-is {URL}a/../b", r"with \. or \.\."),
        (f"'{URL}[1-9999][1-9999]'", "more than 1,000,000 URLs"),
        (f"{URL}{{1..999999999}}", "more than 100,000 words"),
        (f"{URL}{{a,{{b,c}}}}", "put them in quotes"),
        (f"{URL}?a=1&b=2", "a URL with & in it needs quotes"),
        (f"|| curl {URL}", "only if another command failed"),
        ('-d "costs $5"', "expands nothing"),
        ("-d $(date)", "expands nothing"),
        ("-d @- <<END\n$HOME\nEND", "expands nothing"),
        ("-d @- <<END\nopen", "no line of 'END' ends"),
        ("-d @- <", "nothing follows its <"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_sent_as_curl_would_is_refused_with_the_reason(words, cause):
    with pytest.raises(InputError, match=f"requests:1: .*{cause}"):
        read(saved(f"curl {URL} {words}"))


def test_each_option_that_is_left_out_is_named():
    for option in OPTIONS.values():
        command = f"curl {URL} --{option.name} {'1' * option.takes_value}"
        if option.refusal:
            with pytest.raises(InputError, match=f"--{option.name}\\)? is not supported: "):
                read(command)
        elif option.note:
            [note] = notes_of(f"{command}\n{command}")
            assert f"--{option.name}" in note


@pytest.mark.parametrize(
    ("words", "note"),
    [
        ("-k", "set ca_file in the lane's settings"),
        ("| jq '.a | length'", "is not run"),
        ("> reply.json", "not saved there"),
        ("-b absent", "cookie file that -b names is missing"),
        ("-u name", "no password"),
        ("-F 'a=b; c'", "ends at a semicolon"),
        (f"'{URL}{{id}}'", "braces"),
    ],
)
def test_a_surprise_gets_a_note(words, note):
    [found] = notes_of(f"curl {URL} {words}")
    assert note in found


@pytest.mark.parametrize(
    "text",
    [
        f"""$ curl --url={URL} --header='A: b c' --data='{{"k": "it'\\''s"}}' | jq .""",
        f"""curl.exe {URL} \\\n -H 'A: b c' -d "{{\\"k\\": \\"it's\\"}}" """,
        f"""curl {URL} ^\n -H "A: b c" ^\n -d "{{\\"k\\": \\"it's\\"}}" 2>nul | jq . > out""",
        f"""curl.exe {URL} `\n -H "A: b c" `\n -d '{{"k": "it''s"}}' | ConvertFrom-Json""",
        f"""curl {URL} `\n -H 'A: b c' `\n -d "{{`"k`": ""it's""}}" > out # saved""",
        f"""curl.exe {URL} -H "A: b c" -d '{{\\"k\\": \\"it''s\\"}}'""",
        f"""cat <<'END' | /usr/bin/curl {URL} -H 'A: b c' -d @-\n{{"k":\n "it's"}}\nEND""",
    ],
)
def test_one_request_as_each_shell_writes_it(text):
    [job] = read(text, format="curl")
    assert (job.url, job.headers["A"], job.body) == (URL, "b c", '{"k": "it\'s"}')


def test_a_backslash_in_cmd_is_doubled_only_by_a_browser():
    assert read(rf'curl.exe {URL} -d "a\\b"')[0].body == r"a\\b"
    assert read(rf'curl ^"{URL}^" -d ^"a^\^\b^"')[0].body == r"a\b"


def test_a_browsers_emoji_is_kept_whole():
    assert read(rf"curl {URL} -d $'\ud83d\ude00 \\ud83d'")[0].body == "😀 \\ud83d"


def test_brackets_that_curl_would_refuse_are_sent_as_they_are():
    assert read(f"curl '{URL}?page[size]=5'")[0].url == f"{URL}?page[size]=5"


def test_a_command_after_a_here_document_has_its_own_line():
    with pytest.raises(InputError, match=r"^f:5: "):
        read(f"curl {URL} -d @- <<END\na\nb\nEND\ncurl --colour")


@pytest.mark.parametrize(
    "words", ["-T ", "-F a=@", "-F a=\\<", "-H @", "-b ", "--url-query @", "-d @- < ", "-z "]
)
def test_a_file_outside_the_folder_needs_consent(words, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "private").write_text("A: b")
    path = saved(f"curl {URL} {words}../private", "jobs/requests")
    with pytest.raises(NeedsConsent):
        read(path)
    assert len(read(path, allow_outside_files=True)) == 1


def test_only_a_large_body_stays_on_disk(tmp_path):
    (tmp_path / "small").write_text("a\n")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(MAX_LINE + 1)
    small, large = read(
        saved("".join(f"curl {URL} --data-binary @{n}\n" for n in ("small", "large")))
    )
    assert (small.body, small.body_file) == ("a\n", None)
    assert (large.body, large.body_file) == (None, str(tmp_path / "large"))
    assert large.headers == {"Content-Type": "application/x-www-form-urlencoded"}
