#!/bin/sh
# Usage: get-valkey.sh DIR
#
# Puts valkey-server into DIR/bin, or redis-server where only that can be had,
# unless one of them is there or on PATH already. Needs neither root nor Docker.
set -eu

mkdir -p "${1:?usage: get-valkey.sh DIR}/bin"
tools=$(cd "$1" && pwd)
PATH=$PATH:$tools/bin

has() { command -v "$1" >/dev/null; }

# Each source below runs as the condition of an `if`, where `set -e` is off.

from_conda_forge() {
	has "$1" &&
		rm -rf "$tools/valkey" &&
		"$1" create --yes --quiet --prefix "$tools/valkey" --override-channels --channel conda-forge valkey-server &&
		ln -sf "$tools/valkey/bin/valkey-server" "$tools/bin/"
}

from_homebrew() {
	has brew &&
		brew install valkey &&
		ln -sf "$(brew --prefix valkey)/bin/valkey-server" "$tools/bin/"
}

# apt, with its lists and its cache in a folder of our own.
private_apt() {
	apt-get -qq -o Dir::State::Lists="$tools/apt/lists" -o Dir::Cache="$tools/apt/cache" -o Debug::NoLocking=1 "$@"
}

# Unpacks package $1, and the libraries that this system lacks, beside a launcher.
from_debian() {
	has apt-get &&
		mkdir -p "$tools/apt/lists/partial" "$tools/apt/cache/archives/partial" &&
		private_apt update &&
		private_apt install --yes --download-only --no-install-recommends "$1" || return
	for package in "$tools"/apt/cache/archives/*.deb; do
		dpkg-deb --extract "$package" "$tools/debian" || return
	done
	rm -rf "$tools/apt"
	arch=$(uname -m)-linux-gnu
	cat >"$tools/bin/$1" <<-LAUNCHER
		#!/bin/sh
		LD_LIBRARY_PATH="$tools/debian/usr/lib/$arch:$tools/debian/lib/$arch" exec "$tools/debian/usr/bin/$1" "\$@"
	LAUNCHER
	chmod +x "$tools/bin/$1"
}

# Postern needs Redis 7 or later.
has_redis() { has redis-server && redis-server --version | grep -Eq ' v=([7-9]|[1-9][0-9])\.'; }

if has valkey-server || has_redis; then
	exit 0
fi

echo "Getting Valkey into $tools" >&2
if from_conda_forge micromamba || from_conda_forge conda || from_homebrew || from_debian valkey-server; then
	valkey-server --version
elif echo "No Valkey is on offer here. Trying Redis, which serves too." >&2 && from_debian redis-server && has_redis; then
	redis-server --version
else
	echo "Could not get Valkey from micromamba, conda, Homebrew or apt." >&2
	echo "Install it (https://valkey.io/download/) so that valkey-server is on PATH." >&2
	exit 1
fi
