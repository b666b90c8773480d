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

.PHONY: lint
lint: $(LINT)
	$(LINT) run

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

.PHONY: valkey
valkey:
	@sh internal/scripts/get-valkey.sh "$(TOOLS)"

$(LINT):
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
