#!/bin/sh
# Usage: get-peers.sh DIR
#
# Puts Node 22 or later, nginx and wrk into DIR/bin, from conda-forge, unless they are on PATH already.
set -eu

mkdir -p "${1:?usage: get-peers.sh DIR}/bin"
tools=$(cd "$1" && pwd)

has() { command -v "$1" >/dev/null; }

# get PACKAGE PROGRAM
get() {
	conda=$(command -v micromamba || command -v conda) || {
		echo "The benchmark needs $1. Put $2 on PATH, or install micromamba so that it can be fetched." >&2
		exit 1
	}
	rm -rf "${tools:?}/$2"
	"$conda" create --yes --quiet --prefix "$tools/$2" --override-channels --channel conda-forge "$1"
	ln -sf "$(find "$tools/$2/bin" "$tools/$2/sbin" -name "$2" 2>/dev/null | tail -n 1)" "$tools/bin/"
}

has node && node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' || {
	get 'nodejs>=22' node
	ln -sf "$tools/node/bin/npm" "$tools/bin/"
}
has nginx || get nginx nginx
has wrk || get wrk wrk
