# Whatever a target needs beyond Go and make, it installs into .tools/.
TOOLS := $(CURDIR)/.tools
export PATH := $(PATH):$(TOOLS)/bin

LINT_VERSION := v2.15.0
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint
NPM := client/node_modules/.package-lock.json

.PHONY: build
build:
	go build -o bin/postern ./cmd/postern

# Postern on 127.0.0.1:8080, in front of a small chat backend that can be made to fail.
.PHONY: demo
demo: valkey build
	bin/postern demo

# Most tests wait on other processes, so more of them can run at once than there
# are cores. Go's result cache cannot see the Postern that they build.
.PHONY: test
test: valkey
	go test -race -count=1 -parallel=6 ./...

# A short drill on each topology, each with another kind of backend.
.PHONY: drill
drill: valkey build
	bin/postern drill --posts 5000 --faults 12 --seed 2 --topology single --backend plain
	bin/postern drill --posts 5000 --faults 12 --seed 2 --topology sentinel --backend lookup
	bin/postern drill --posts 5000 --faults 12 --seed 2 --topology cluster --backend dedupe

# A million posts and 216 faults, over every topology and kind of backend.
.PHONY: drill-long
drill-long: valkey build
	for topology in single sentinel cluster; do for backend in dedupe lookup plain; do \
		bin/postern drill --posts 112000 --faults 24 --topology $$topology --backend $$backend || exit; \
	done; done

# Breaks Postern's safeguards in turn, to show that the drill notices.
.PHONY: drill-mutants
drill-mutants: valkey
	sh internal/scripts/drill-mutants.sh

# Postern with other people's servers and clients. Dendrite needs a C compiler, and about two minutes, once.
# ntfy and Node 22 come from conda-forge unless they are on PATH.
REAL := internal/e2e/real
REAL_PATH := PATH="$(TOOLS)/dendrite:$(TOOLS)/node/bin:$(TOOLS)/ntfy/bin:$(PATH)"

.PHONY: test-real
test-real: valkey build $(TOOLS)/dendrite/dendrite $(REAL)/node_modules/.package-lock.json
	@$(REAL_PATH); ntfy serve --help >/dev/null 2>&1 || sh internal/scripts/get-from-conda.sh "$(TOOLS)/ntfy" ntfy
	cd $(REAL) && $(REAL_PATH) go test -count=1 -parallel=8 .

$(TOOLS)/dendrite/dendrite:
	cd $(REAL)/dendrite && GOWORK=off GOBIN="$(@D)" go install tool

$(REAL)/node_modules/.package-lock.json: $(REAL)/package-lock.json | node22
	cd $(REAL) && $(REAL_PATH) npm ci --ignore-scripts --no-audit --no-fund

.PHONY: node22
node22:
	@$(REAL_PATH); node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null || \
		sh internal/scripts/get-from-conda.sh "$(TOOLS)/node" 'nodejs>=22'

.PHONY: lint
lint: $(LINT)
	$(LINT) run
	cd $(REAL) && $(LINT) run
	cd internal/bench && GOOS=linux $(LINT) run

# The browser client needs Node 20 or later. Its bundles are committed, so nothing else does.
.PHONY: client
client: $(NPM)
	cd client && npm run --silent build

.PHONY: test-client
test-client: valkey build $(NPM)
	@sh client/get-chromium.sh
	cd client && npm test --silent

.PHONY: lint-client
lint-client: $(NPM)
	cd client && npm run --silent lint

$(NPM): client/package-lock.json
	cd client && npm ci --ignore-scripts --no-audit --no-fund

.PHONY: test-deploy
test-deploy:
	@sh deploy/check.sh "$(TOOLS)"

# Release archives and their checksums, in dist/.
VERSION ?= $(shell git describe --tags --always --dirty)
.PHONY: dist
dist:
	@sh internal/scripts/dist.sh "$(VERSION)"

# Postern beside its peers, and Postern stretched: see docs/performance.md. Linux only.
# Flags go in ARGS, as in: make bench ARGS='-only async,wait -runs 1'
BENCH := $(TOOLS)/bench
BENCH_PATH := PATH="$(BENCH)/bin:$(PATH):/usr/sbin"

.PHONY: bench
bench: valkey build bench-tools $(BENCH)/bin/nats-server $(BENCH)/bin/centrifugo internal/bench/peers/node_modules/.package-lock.json
	@$(BENCH_PATH) sh internal/bench/get-peers.sh "$(BENCH)"
	@$(BENCH_PATH) "$(BENCH)/bin/bench" $(ARGS)

.PHONY: bench-wide
bench-wide: valkey build bench-tools
	@"$(BENCH)/bin/bench" -wide $(ARGS)

.PHONY: bench-tools
bench-tools:
	@cd internal/bench && GOBIN="$(BENCH)/bin" go install . ./peers/jetstream

.PHONY: test-bench
test-bench:
	cd internal/bench && go test ./...

$(BENCH)/bin/nats-server:
	GOBIN="$(@D)" go install github.com/nats-io/nats-server/v2@v2.15.3

$(BENCH)/bin/centrifugo:
	GOBIN="$(@D)" go install github.com/centrifugal/centrifugo/v6@v6.9.1

internal/bench/peers/node_modules/.package-lock.json: internal/bench/peers/package-lock.json
	@$(BENCH_PATH) sh internal/bench/get-peers.sh "$(BENCH)"
	cd internal/bench/peers && $(BENCH_PATH) npm ci --ignore-scripts --no-audit --no-fund

.PHONY: valkey
valkey:
	@sh internal/scripts/get-valkey.sh "$(TOOLS)"

$(LINT):
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
