#!/usr/bin/env bash
# Usage: hack/build.sh FOLDER PACKAGE...
# Builds programs into FOLDER, with a line of progress every few seconds.
set -euo pipefail

out=$1
shift

count=0
shown=$SECONDS
go build -v -ldflags='-s -w' -o "$out/" "$@" 2>&1 | while IFS= read -r line; do
  # go build -v prints bare import paths. Anything else is a message.
  if [[ $line == *[[:space:]]* ]]; then
    printf '%s\n' "$line" >&2
    continue
  fi
  count=$((count + 1))
  if ((SECONDS - shown >= 5)); then
    total=${total:-$(go list -deps "$@" | wc -l | tr -d ' ')}
    printf '  %4ds: compiled %d of at most %d packages\n' "$SECONDS" "$count" "$total"
    shown=$SECONDS
  fi
done
