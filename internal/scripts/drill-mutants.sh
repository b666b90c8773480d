#!/bin/sh
# Shows that the drill can fail. It builds Postern with one safeguard broken at
# a time, and expects the drill's audit to find the damage. The breaks exist only
# in build overlays. Name some to run only those: lease, key, watermark.
set -eu
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

# mutant NAME FILE SED-SCRIPT...: every script must change the file.
mutant() {
	name=$1 file=$2
	shift 2
	cp "$file" "$work/mutant"
	for edit; do
		sed "$edit" "$work/mutant" >"$work/next"
		if cmp -s "$work/mutant" "$work/next"; then
			echo "$name: $edit no longer matches $file. Update $0." >&2
			exit 1
		fi
		mv "$work/next" "$work/mutant"
	done
	printf '{"Replace": {"%s": "%s"}}' "$PWD/$file" "$work/mutant" >"$work/overlay.json"
	go build -overlay "$work/overlay.json" -o "$work/postern" ./cmd/postern

	echo "== With the $name check broken"
	TMPDIR=$work "$work/postern" drill --backend plain --posts 2000 --faults 18 --seed 1 >"$work/table" 2>"$work/log" || true
	cat "$work/table"
	# A drill that failed for some other reason, such as a stall, has not caught it.
	if ! grep -Eq '^(lost|doubled|reordered|missing rows) +[1-9]' "$work/table"; then
		cat "$work/log" >&2
		echo "The drill did not catch the broken $name check." >&2
		exit 1
	fi
	sed -n '/the drill failed/,$p' "$work/log"
}

[ $# -gt 0 ] || set -- lease key watermark
for check; do
	case $check in
	# A holder's write is fenced twice: by its token, and by the revision that it read.
	lease) mutant lease outbox/lua/change.lua 's/^  holding = .*/  holding = true/' 's/^  current = .*/  current = true/' ;;
	# A key is forgotten as soon as its post has ended.
	key) mutant key outbox/lua/accept.lua "s/^stored = redis.call('GET', ended)/stored = false/" ;;
	watermark) mutant watermark inbox/lua/append.lua 's/^if mark then/if false then/' ;;
	*) echo "There is no check named $check." >&2 && exit 2 ;;
	esac
done
echo "The drill caught every one."
