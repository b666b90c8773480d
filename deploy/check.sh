#!/bin/sh
# Usage: check.sh DIR
#
# Checks each file under deploy/ with its own tool. It gets missing tools from conda-forge and
# Debian into DIR, and needs neither root nor a container engine. deploy_test.go checks the rest.
set -eu

mkdir -p "${1:?usage: check.sh DIR}/deploy"
tools=$(cd "$1/deploy" && pwd)
PATH=$PATH:$tools/conda/bin:$tools/debian/usr/bin
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

has() { command -v "$1" >/dev/null; }
private_apt() { apt-get -qq -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch/cache" -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" "$@"; }

if ! { has helm && has docker-compose; } && has micromamba; then
	micromamba create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge kubernetes-helm docker-compose
fi
if ! has promtool && has apt-get; then
	mkdir -p "$scratch/lists/partial" "$scratch/cache"
	private_apt update
	# It has had a package of its own since Debian 13.
	(cd "$scratch" && { private_apt download promtool 2>/dev/null || private_apt download prometheus; })
	dpkg-deb --extract "$scratch"/*.deb "$tools/debian"
fi
for tool in promtool helm docker-compose systemd-analyze; do
	has $tool || { echo "$tool is not on PATH, and could not be fetched: install it" >&2 && exit 1; }
done

promtool check rules prometheus/alerts.yaml
promtool test rules prometheus/alerts_test.yaml
promtool check config --syntax-only compose/prometheus.yaml

helm lint --strict --quiet helm/postern --values helm/example.yaml
helm lint --strict --quiet helm/postern --values helm/example.yaml \
	--set podMonitor.enabled=true,podMonitor.labels.release=metrics,env.OTEL_SERVICE_NAME=chat,volumes[0].name=tls,volumeMounts[0].name=tls

POSTERN_PRESET=x POSTERN_UPSTREAM=x POSTERN_SECRET=x VALKEY_PASSWORD=x GRAFANA_PASSWORD=x \
	docker-compose --file compose/compose.yaml config --quiet

# verify wants the program to exist, and only warns of a key that it does not know.
sed 's|/usr/local/bin/postern|/bin/true|' systemd/postern.service >"$scratch/postern.service"
systemd-analyze verify "$scratch/postern.service" 2>"$scratch/warnings" || { cat "$scratch/warnings" >&2 && exit 1; }
if grep postern.service "$scratch/warnings" >&2; then exit 1; fi
echo "deploy/ is valid"
