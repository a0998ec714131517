#!/usr/bin/env bash
# Builds the lab's package and, once, its cluster key.
set -euo pipefail
cd "$(dirname "$0")/../.."

rm -f dist/lab/thalweg*
DIST=dist/lab deploy/package.sh "linux/$(go env GOHOSTARCH)"
[ -s dist/lab/cluster.key ] || (umask 077 && go run ./cmd/thalweg keygen >dist/lab/cluster.key)
