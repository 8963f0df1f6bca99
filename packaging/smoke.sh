#!/bin/bash
# Runs a batch and a load test with an installed Sluiceway, with no Python on the PATH.
# Usage: smoke.sh PROGRAM [--window]. With --window it needs an X display and ImageMagick.
set -euo pipefail
program=$1
cd "$(mktemp -d)"
export SLUICEWAY_HOME=$PWD/home
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
alone() { PATH=/nonexistent exec "$program" "$@"; }

(alone practice-server --port 0) > address &
for _ in $(seq 100); do [ -s address ] && break; sleep 0.3; done
{ echo url; for n in $(seq 20); do echo "$(tr -d '\r' < address)/$n"; done; } > jobs.csv
(alone run jobs.csv --run-file r.sluice --out results.jsonl)
[ "$(grep -c '"succeeded"' results.jsonl)" = 20 ]
for name in results.xlsx report.html; do (alone export r.sluice --out $name); [ -s $name ]; done

# The libraries for these are loaded only when they are needed.
printf 'url,name\nhttp://localhost/,Jos\351 M\374ller\n' > western.csv
(alone check western.csv) | grep -c 'José Müller'
(alone check results.xlsx --url 'http://localhost/{{id}}') | grep -c '1%3A20'
printf 'GIF89a\350\003\350\003\0\0\0' > a.gif
echo '{"messages": [{"content": "?", "images": ["{{$base64 photo}}"]}]}' > body.json
printf 'photo\na.gif\n' > photos.csv
(alone check photos.csv --url http://localhost/ --template body.json) | grep -c R0lGOD
cat > prices.py <<'END'
from scheduler.providers.prices import listed_prices
def go(row):
    return listed_prices("openai", "gpt-4o-mini").output_per_million
END
(alone run photos.csv --handler prices.py:go) | grep -c '"body":"0\.[0-9]'

cat > recipe.toml <<END
format = 1
[model]
provider = "openai-compatible"
base_url = "$(tr -d '\r' < address)"
name = "practice"
prompt = "{{Subject}}"
[[columns]]
name = "category"
one_of = ["bug", "billing"]
END
printf 'Subject\nAn invoice\n' > tickets.csv
(alone run tickets.csv --recipe recipe.toml) | grep -c '"columns":{"category":"billing"}'

# A load test starts the program again, as its sender.
load=(load "$(tr -d '\r' < address)/{{\$uuid}}" --rate 50/s --duration 0.4s --json)
(alone "${load[@]}") | grep -c '"succeeded": *20,'
printf 'transport = "pyreqwest"\n' > named.toml
(alone "${load[@]}" --config named.toml) | grep -c '"succeeded": *20,'

printf 'import csv, httpx, sluiceway\ndef go(row):\n    return sluiceway.current_job().id\n' > h.py
(alone run jobs.csv --handler h.py:go) | grep -c '"body":"1:20"'
if [ "$(uname)" = Linux ]; then
    echo '{"command": ["/usr/bin/env"]}' | (alone run - --allow-commands) > env.jsonl
    grep -q SLUICEWAY_JOB_ID env.jsonl
    if grep -q _internal env.jsonl; then echo "a command inherited the bundle's paths"; exit 1; fi
fi

case $(uname) in
Linux | Darwin)
    echo '{"command": ["/bin/sh", "-c", "/bin/sleep 100 & echo $! > child; wait"]}' > long.jsonl
    (alone run long.jsonl --allow-commands) &
    for _ in $(seq 100); do [ -s child ] && break; sleep 0.3; done
    kill -9 $!
    child=$(cat child)
    # A dead process that nobody has reaped has no command line.
    is_alive() { grep -qs sleep "/proc/$child/cmdline" || ps -o args= -p "$child" 2>&1 | grep -q 'sleep 100'; }
    for _ in $(seq 100); do is_alive || break; sleep 0.1; done
    if is_alive; then kill "$child"; echo "a command outlived its owner"; exit 1; fi
    ;;
*)
    printf '@echo [%%~1]\r\n' > say.cmd
    echo '{"command": ["./say", "a (b)"]}' | (alone run - --allow-commands) | grep -cF '[a (b)]'
    ;;
esac

if [ "${2:-}" = --window ]; then
    (alone demo) &
    # Only the plots are filled with the pale green of the demo's second lane.
    for _ in $(seq 40); do
        sleep 1
        import -window root screen.png
        green=$(convert screen.png -fuzz 2% -fill black +opaque '#b7dfda' \
            -fill white -opaque '#b7dfda' -format '%[fx:round(mean*w*h)]' info:)
        [ "$green" -gt 3000 ] && break
    done
    echo "curve pixels: $green"
    [ "$green" -gt 3000 ]
fi
if grep traceback home/logs/sluiceway.log; then exit 1; fi
echo "the smoke test passed"
