#!/usr/bin/env bash
# Installs both programs outside the checkout, with go install from the last
# commit and from the archives of make dist, and runs the examples on each server.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
checkout=$PWD
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# check FOLDER TEXT: both programs in FOLDER have TEXT in their version, and the server works.
check() {
  for program in tenure kubectl-tenure; do
    (cd "$work" && "$1/$program" --version) | grep -F "$2" || {
      echo "$1/$program --version does not show $2" >&2
      exit 1
    }
  done
  TENURE_E2E_DIR='' TENURE_BIN=$1/tenure go test -vet=off -ldflags='-s -w' -count=1 ./test/e2e -run '^TestExamples$'
}

from_git() {
  echo "Installing commit ${commit:0:12} with go install"
  # Only this module bypasses the proxy, and git finds it in the checkout.
  (cd "$work" && GOBIN=$work/git GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
    GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
    go install -ldflags='-s -w' "$module/cmd/...@$commit")
  check "$work/git" "$(git describe --tags --exact-match --match 'v[0-9]*' "$commit" 2>/dev/null || echo "${commit:0:12}")"
}

from_archives() {
  local version=v0.0.0-verify
  VERSION=$version PLATFORMS=$(go env GOHOSTOS)/$(go env GOHOSTARCH) PORTABLE='' hack/dist.sh
  (cd dist && if command -v sha256sum >/dev/null; then sha256sum -c checksums.txt; else shasum -a 256 -c checksums.txt; fi)
  mkdir "$work/archives"
  for archive in dist/*.tar.gz; do
    tar -xzf "$archive" -C "$work/archives"
  done
  check "$work/archives" "$version"
}

case ${1:-both} in
git) from_git ;;
archives) from_archives ;;
both)
  from_git
  from_archives
  ;;
*)
  echo "Usage: $0 [git|archives]" >&2
  exit 2
  ;;
esac
