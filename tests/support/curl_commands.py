"""Random curl commands in bash's quoting, and the files that they name."""

import shlex

JAR = """\
# Netscape HTTP Cookie File
127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\t1
#HttpOnly_127.0.0.1\tFALSE\t/\tTRUE\t4000000000\tsafe\t"a b"
127.0.0.1\tFALSE\t/\tFALSE\t5\texpired\t3
127.0.0.1\tFALSE\t/api\tFALSE\t0\tdeep\t4
127.0.0.1\tFALSE\t/ap\tFALSE\t0\tnear\t5
127.0.0.1\tFALSE\t/\tFALSE\t0\tempty
127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\t7
.shop.test\tTRUE\t/\tFALSE\t0\twide\t8
shop.test\tFALSE\t/\tFALSE\t0\tnarrow\t9
.shop.test\tTRUE\t/\tTRUE\t0\ttls\t10
"""
FILES = {
    "a.txt": "one two\r\nthree é\n".encode(),
    "b.json": b'{"a": [1,\n 2]}\n',
    "c.PNG": bytes(range(256)),
    "d e&é.xml": b"<a/>",
    "plain": b"x" * 200,
    "empty": b"",
    "heads": b"X-One: 1\r\n\nX-Two:two words \nAccept:\n",
    "part-heads": b"# a comment\nX-One: 1\n folded\nX-Two: 2\n",
    "etag": b'W/"abc"\n',
    "jar": JAR.encode(),
    "saved": b"HTTP/1.1 200 OK\r\nSet-Cookie: s=1; Path=/\r\nset-cookie: gone=1; Max-Age=0\r\n",
}
NAMES = ["a.txt", "b.json", "c.PNG", "d e&é.xml", "plain", "empty"]
BITS = [*"ab1 &=+%/é😀\"'\\$*~;,:<>(){}[]#!?\t\n", "%2F", "\udcff", "\x01"]
PATHS = ["", "x", "x/", "é", "a%2Fb", "a/../b", "./c/.", "{a,b}", "[08-10]", "[a-e:2]/", "a;b=c"]
QUERIES = ["", "", "?", "?q=1", "?q=%2F&", "?a[]=1", "?a=\\[b\\]", "?q=1#top", "?r=/../"]
HEADERS = [
    *["X-A: 1", "x-a:2", "X-B;", "X-C:", "X-D:  é  x ", "Accept:", "Accept: text/*", "Accept;"],
    *["User-Agent:", "User-Agent: typed", "Referer:", "Referer: typed", "Cookie: t=1", "Cookie:"],
    *["Authorization: typed", "Authorization:", "Host: www.shop.test", "Host: shop.test:81"],
    *["Expect:", "Range: bytes=9-", "no colon", "", "@heads"],
]
TYPES = ["Content-Type: text/x", "content-type:", "Content-Type;"]
OTHERS = [
    *["-s", "-sSL", "--no-location", "-i", "--compressed", "-k", "-N", "--no-progress-meter", "-f"],
    *["-m 30", "--retry 0", "--http1.1", "-o out", "-w ''", "--sil", "-j", "--no-get", "-4"],
    *["-A ''", "-A 'an agent'", "-sAtight", "-e http://r/", "-e 'http://r/;auto'", "-e ';auto'"],
    *["-u a:b", "-u 'é:p w:x'", "--user :", "--oauth2-bearer t0k", "--digest --no-digest"],
    *["-b a=1", "-b 'b=2; c=3'", "-b jar", "-b jar", "-b saved", "-b missing", "-r 0-9", "-r 5"],
    *["-X PUT", "-XPATCH", "--request DELETE", "-sX POST", "-z a.txt"],
    *["-z '2 Jan 2020'", "-z '-Thu, 02 Jan 2020 10:11:12 GMT'", "-z '=20200102 10:11:12 +0100'"],
]
PART_SETTINGS = [
    *["", "", "", ";type=text/x", ";type=a/b; charset=utf-8", ";filename=n.jpg", ";filename="],
    *[';filename="a;\\"b\\\\"', "; filename=é", ';headers="X-P: 1;2"', ";headers=@part-heads"],
    *[";headers=Content-Type: x/y", ";encoder=base64", ";encoder=8bit", ";other"],
]


class Commands:
    """Each command's URLs begin with `/api/N/`, for its own number N."""

    def __init__(self, random, url):
        self.random, self.pick, self.url = random, random.choice, url

    def command(self, number):
        self.has_input = False
        groups = [self.group(number) for _ in range(self.pick([1] * 9 + [2]))]
        if groups[1:]:  # In curl, the cookies of one set of options can reach the next.
            groups[0] = [word for word in groups[0] if word not in ("-b jar", "-b saved")]
        words = [word for group in groups for word in [*group, "--next"]][:-1]
        text = "curl" + "".join(self.pick([" ", " ", " \\\n  "]) + word for word in words)
        if not self.has_input:
            return text + self.pick(["", "", "", " | cat", " > out 2>&1", " # done", ";"])
        return self.pick(
            [
                f'{text} <<\'END\'\n{{"a": "$b \\\\ é"}}\n\nEND',
                f'{text} <<-END | cat\n\t\\$a \\" b\\\nc\n\tEND',
                f"{text} <<< {self.quoted(self.text())}",
                f"{text} < c.PNG",
                f"echo -n 'a b' c | {text}",
                f"cat a.txt | {text}",
            ]
        )

    def group(self, number):
        kind = self.pick([self.no_body, self.data, self.data, self.query, self.form, self.upload])
        options = kind()
        options += self.some(0, 3, lambda: self.option("-H", self.pick(HEADERS)))
        options += self.some(0, 3, lambda: self.pick(OTHERS))
        if kind != self.form:
            options += self.some(-3, 1, lambda: self.option("--header", self.pick(TYPES)))
        options += self.some(-4, 2, lambda: self.option("--url-query", self.encoded("n")))
        options += self.some(1, self.pick([1, 1, 2]), lambda: self.address(number))
        self.random.shuffle(options)
        return options

    def address(self, number):
        start = self.url.replace("http://", self.pick(["http://"] * 4 + ["", "http://u:p%40@"]))
        url = f"{start}/api/{number}/{self.pick(PATHS)}{self.pick(QUERIES)}"
        return self.pick(["", "", "--url "]) + self.quoted(url)

    def no_body(self):
        return [self.pick(["", "", "-I", "-C 7", "-g", "-G"])]

    def data(self):
        def piece():
            name = self.pick(["-d", "--data", "--data-raw", "--data-binary", "--json", "encode"])
            if name == "encode":
                return self.option("--data-urlencode", self.encoded("a b"))
            is_file = self.random.random() < 0.3
            return self.option(
                name, f"@{self.file(name != '--data-raw')}" if is_file else self.text()
            )

        return self.some(1, 3, piece)

    def query(self):
        def piece():
            plain = self.option("-d", self.pick(["a=1", "b=%2F+c", "", "c&d"]))
            return self.pick([plain, self.option("--data-urlencode", self.encoded("n"))])

        return ["-G", *self.some(1, 3, piece)]

    def form(self):
        def part():
            name = self.pick(["a", "a", "b[]", 'q"\\é', ""])
            text = self.text().replace("\\", "\\\\").replace('"', '\\"')
            if self.random.random() < 0.15:
                return self.option("--form-string", f"{name}=@{self.text()};type=a/b")
            content = self.pick(["", " a b ", "a,b", f'"{text}"', "@", "@", "<", "@a.txt,"])
            if content.endswith(("@", "<", "txt,")):
                content += self.pick([*NAMES, '"b.json"'])
            settings = "".join(self.some(1, 2, lambda: self.pick(PART_SETTINGS)))
            return self.option(self.pick(["-F", "--form"]), f"{name}={content}{settings}")

        nested = "-F 'n=(;type=multipart/alternative' -F t=1 -F =@a.txt -F '=)'"
        extras = ["--form-escape", "-H 'Content-Type: multipart/related'", nested, *[""] * 9]
        return [*self.some(1, 3, part), self.pick(extras)]

    def upload(self):
        return [self.option("-T", self.pick(NAMES))]

    def encoded(self, name):
        text, file = self.text(), self.pick(NAMES)
        return self.pick(
            [text.replace("=", ""), f"={text}", f"{name}={text}", f"@{file}", f"n@{file}"]
        )

    def file(self, may_be_input=True):
        if may_be_input and not self.has_input and self.random.random() < 0.3:
            self.has_input = True
            return "-"
        return self.pick(NAMES)

    def text(self):
        return "".join(self.some(0, 6, lambda: self.pick(BITS)))

    def some(self, least, most, make):
        return [make() for _ in range(self.random.randint(least, most))]

    def option(self, name, value):
        gap = "" if len(name) == 2 and value and self.random.random() < 0.2 else " "
        return name + gap + self.quoted(value)

    def quoted(self, text):
        if len(text) > 1 and self.random.random() < 0.1:
            cut = self.random.randrange(1, len(text))
            return self.quoted(text[:cut]) + self.quoted(text[cut:])
        style = self.pick(["single", "single", "double", "bytes", "slashes"])
        if style == "bytes" or "\udcff" in text:
            data = text.encode(errors="surrogateescape")
            return "$'" + "".join(self.pick([f"\\x{b:02x}", f"\\{b:03o}"]) for b in data) + "'"
        if style == "double":
            return '"' + "".join(f"\\{c}" if c in '"\\$' else c for c in text) + '"'
        if style == "slashes" and text and "\n" not in text:
            return "".join(c if c.isalnum() else f"\\{c}" for c in text)
        return shlex.quote(text)
