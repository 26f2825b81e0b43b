#!/usr/bin/env bash
# Builds release archives in dist/. Usage: scripts/dist.sh VERSION
# PLATFORMS, such as "linux/amd64 darwin/arm64", picks some.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1

rm -rf dist
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}; do
	name=cowseg-$version-${platform/\//-}
	mkdir -p "dist/$name/examples"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "dist/$name/" ./cmd/cowseg
	cp -R README.md docs "dist/$name/"
	cp -R examples/data "dist/$name/examples/"
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum ./*.tar.gz; else shasum -a 256 ./*.tar.gz; fi | tee SHA256SUMS
