"""Long outputs of programs that are costly to show, by name."""

COSTLY = {
    "a colour for each letter": "".join(f"\x1b[38;5;{n % 256}mx" for n in range(50_000)),
    "coloured lines": "".join(
        f"\x1b[3{n % 8}m{n}\x1b[0m \x1b[1mok\x1b[0m\n" for n in range(20_000)
    ),
    "JSON": "[\n" + "".join(f'  {{"n": {n}, "a": "b"}},\n' for n in range(20_000)),
    "short lines": "a\n" * 100_000,
    "carriage returns": "\r" * 100_000,
    "backspaces": "a\b" * 100_000,
    "moves up": "\x1b[Ax" * 100_000,
    "unfinished titles": "\x1b]" * 100_000,
    "unfinished JSON strings": '{"\\' * 100_000,
    "colours written over": "\r\x1b[m" * 100_000,
}
