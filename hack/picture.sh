#!/usr/bin/env bash
# Usage: hack/picture.sh FOLDER
# Draws the README's picture from a real diff, on the local cluster in FOLDER.
set -euo pipefail

dir=$(CDPATH='' cd -- "$1" && pwd)
cd "$(dirname "$0")/.."
root=$PWD
export KUBECONFIG=$dir/kubeconfig PATH=$dir/bin:$root/bin:$PATH
hack/build.sh bin/tools ./hack/screenshot

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

kubectl apply -f artifacts/examples/tenants.yaml -f artifacts/examples/hello.yaml
kubectl wait globaltenantresource/hello --for='jsonpath={.status.size}=3' --timeout=60s
kubectl wait globaltenantresource/hello --for=condition=Ready --timeout=60s

# The edit changes the greeting, and keeps it only in production.
sed -e 's/Hello,/Welcome,/' \
  -e 's/- rawItems:/- namespaceSelector: {matchLabels: {environment: prod}}\n      rawItems:/' \
  artifacts/examples/hello.yaml >"$work/hello.yaml"

cd "$work"
"$root/bin/tools/screenshot" kubectl tenure diff -f hello.yaml >diff.svg
if ! grep -q 'to update' diff.svg; then
  cat diff.svg >&2
  echo "The diff did not show the edit." >&2
  exit 1
fi
mv diff.svg "$root/docs/images/diff.svg"
