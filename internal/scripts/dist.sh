#!/bin/sh
# Usage: dist.sh VERSION
#
# Builds a release archive for each platform into dist/, with SHA256SUMS. Run it from the top of the checkout.
set -eu

version=${1:?usage: dist.sh VERSION}
# Go fetches this by itself. The oldest Go that go.mod allows has known flaws in net/http and mime/multipart.
export GOTOOLCHAIN=go1.27.3
rm -rf dist
for platform in linux_amd64 linux_arm64 darwin_amd64 darwin_arm64; do
	name=postern_${version}_$platform
	echo "$name" >&2
	CGO_ENABLED=0 GOOS=${platform%_*} GOARCH=${platform#*_} go build -trimpath -o "dist/$name/postern" \
		-ldflags "-s -w -X github.com/postern/postern/internal/server.version=$version" ./cmd/postern
	# Only what git tracks, so that no .env file gets in.
	git ls-files -z -- '*.md' 'LICENSE*' docs deploy config/presets ':!*.go' ':!client' ':!internal' | tar -cf - --null -T - | tar -xf - -C "dist/$name"
	tar -czf "dist/$name.tar.gz" -C dist "$name"
	rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >SHA256SUMS
