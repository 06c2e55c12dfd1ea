#!/usr/bin/env bash
# Usage: hack/dist.sh, through make dist, which explains the variables.
# Writes an archive of each program for each platform, their checksums and a krew manifest.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  echo "make dist: $1" >&2
  exit 1
}

module=$(go list -m)
version=${VERSION:-$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "v0.0.0-g$(git describe --always --dirty --exclude '*')")}
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "VERSION must look like v1.2.3 or v1.2.3-rc.1, not '$version'"
read -ra platforms <<<"${PLATFORMS:-}"
((${#platforms[@]})) || fail "PLATFORMS is empty"
for platform in "${platforms[@]}"; do
  [[ $platform =~ ^(linux|darwin)/[a-z0-9]+$ ]] || fail "each of PLATFORMS must be linux/ARCH or darwin/ARCH, not '$platform'"
done

build=(go build -ldflags="-s -w -X $module/internal/version.stamp=$version")
if [[ -n ${PORTABLE:-} ]]; then
  export CGO_ENABLED=0
  build+=(-trimpath)
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

archive() { echo "${1}_${version}_${2/\//_}.tar.gz"; }
sha256() { if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }

krew_manifest() {
  cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: tenure
spec:
  version: $version
  homepage: https://$module
  shortDescription: Work with replications, permits and change windows
  description: |
    Renders, validates and diffs Tenure's replications, requests and reviews
    permits, steers change windows, and checks an installation.
  platforms:
END
  for platform in "${platforms[@]}"; do
    file=$(archive kubectl-tenure "$platform")
    cat <<END
    - selector:
        matchLabels: {os: "${platform%/*}", arch: "${platform#*/}"}
      uri: https://$module/releases/download/$version/$file
      sha256: "$(sha256 <"$work/dist/$file" | cut -d' ' -f1)"
      bin: kubectl-tenure
END
  done
}

for platform in "${platforms[@]}"; do
  echo "Building $version for $platform"
  GOOS=${platform%/*} GOARCH=${platform#*/} "${build[@]}" -o "$work/" ./cmd/tenure ./cmd/kubectl-tenure
  for program in tenure kubectl-tenure; do
    tar -czf "$work/dist/$(archive "$program" "$platform")" -C "$work" "$program" -C "$PWD" README.md
  done
done
krew_manifest >"$work/dist/tenure.yaml"
(cd "$work/dist" && sha256 -- *.tar.gz >checksums.txt)

# Only now, so that a failed build leaves the last one whole.
rm -rf dist
mv "$work/dist" dist
ls dist/*
