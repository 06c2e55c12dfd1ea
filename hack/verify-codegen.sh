#!/usr/bin/env bash
# Fails if the generated code is out of date. It works on a copy, and leaves
# the checkout as it is.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

mkdir "$copy/hack" "$copy/pkg"
cp go.mod go.sum "$copy"
cp hack/update-codegen.sh "$copy/hack"
cp -R pkg/apis "$copy/pkg"
find "$copy/pkg" -name 'zz_generated.*' -delete
GOWORK=off "$copy/hack/update-codegen.sh"

if ! diff -ru pkg/apis "$copy/pkg/apis" || ! diff -ru pkg/generated "$copy/pkg/generated"; then
  echo "The generated code is out of date. Run hack/update-codegen.sh." >&2
  exit 1
fi
echo "The generated code is up to date."
