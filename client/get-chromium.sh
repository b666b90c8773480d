#!/bin/sh
# Installs Debian's Chromium, unless $CHROMIUM names a browser or one is on PATH.
set -eu

if command -v "${CHROMIUM:-chromium}" >/dev/null; then
	exit 0
fi
if [ -n "${CHROMIUM:-}" ] || ! command -v apt-get >/dev/null; then
	echo "Found no ${CHROMIUM:-chromium}. Install Chromium or Chrome, and set CHROMIUM to its path." >&2
	exit 1
fi

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

echo "Installing Chromium with apt" >&2
as_root apt-get -qq update
as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends chromium fonts-liberation
