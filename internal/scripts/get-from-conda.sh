#!/bin/sh
# Usage: get-from-conda.sh DIR PACKAGE
#
# Installs a conda-forge package under DIR, so that its programs are in DIR/bin.
set -eu

for installer in micromamba conda; do
	if command -v "$installer" >/dev/null; then
		rm -rf "$1"
		exec "$installer" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2"
	fi
done
echo "Getting $2 takes micromamba or conda. Install one of those, or put it on PATH yourself." >&2
exit 1
