#!/usr/bin/env bash
# Builds release archives, and for Linux .deb and .rpm packages, in dist/ or $DIST.
# Usage: deploy/package.sh [OS/ARCH]...    (default: Linux and macOS, on amd64 and arm64)
set -euo pipefail
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist=${DIST:-dist}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$dist"
export CGO_ENABLED=0

for target in "$@"; do
  export ARCH=${target#*/} BINARY=$stage/thalweg
  GOOS=${target%/*} GOARCH=$ARCH go build -trimpath -ldflags='-s -w' -o "$BINARY" ./cmd/thalweg
  # Go stamps the binary with the tag or the commit, if it is built in a clone.
  VERSION=$(go version -m "$BINARY" | awk '$1 == "mod" { print ($3 ~ /^v/ ? substr($3, 2) : "0.0.0") }')
  export VERSION
  tar -czf "$dist/thalweg_${VERSION}_${target%/*}_$ARCH.tar.gz" LICENSE README.md CHANGELOG.md docs examples -C "$stage" thalweg
  if [ "${target%/*}" = linux ]; then
    for packager in deb rpm; do
      go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0 package -f deploy/linux/nfpm.yaml -p "$packager" -t "$dist"
    done
  fi
done
(cd "$dist" && shasum -a 256 thalweg* >SHA256SUMS)
