version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    depguard:
      rules:
        config-stands-alone:
          files: ["${config-path}/config/**", "!$test"]
          deny:
            - {pkg: github.com/postern/postern/, desc: config imports nothing of ours}
        below-proxy:
          files: ["${config-path}/outbox/**", "${config-path}/inbox/**", "${config-path}/presence/**", "${config-path}/internal/backend/**", "${config-path}/internal/identity/**", "${config-path}/internal/store/**", "${config-path}/internal/telemetry/**", "!$test"]
          deny:
            - {pkg: github.com/labstack/echo, desc: only the edge knows Echo}
            - {pkg: github.com/postern/postern/proxy, desc: "a post goes one way: proxy, outbox, inbox, presence"}
            - {pkg: github.com/postern/postern/outbox, desc: "a post goes one way: proxy, outbox, inbox, presence"}
        below-inbox:
          files: ["${config-path}/presence/**", "${config-path}/internal/backend/**", "${config-path}/internal/identity/**", "${config-path}/internal/store/**", "${config-path}/internal/telemetry/**", "!$test"]
          deny:
            - {pkg: github.com/postern/postern/inbox, desc: "a post goes one way: proxy, outbox, inbox, presence"}
        below-presence:
          files: ["${config-path}/internal/backend/**", "${config-path}/internal/identity/**", "${config-path}/internal/store/**", "${config-path}/internal/telemetry/**", "!$test"]
          deny:
            - {pkg: github.com/postern/postern/presence, desc: "a post goes one way: proxy, outbox, inbox, presence"}
        core-needs-no-scaffolding:
          files:
            - $all
            - "!$test"
            - "!${config-path}/cmd/**"
            - "!${config-path}/internal/{bench,chat,demo,drill,e2e,testbed}/**"
          deny:
            - {pkg: github.com/postern/postern/internal/bench, desc: the core does not depend on what exercises it}
            - {pkg: github.com/postern/postern/internal/chat, desc: the core does not depend on what exercises it}
            - {pkg: github.com/postern/postern/internal/demo, desc: the core does not depend on what exercises it}
            - {pkg: github.com/postern/postern/internal/drill, desc: the core does not depend on what exercises it}
            - {pkg: github.com/postern/postern/internal/testbed, desc: the core does not depend on what exercises it}
        black-box:
          files: ["${config-path}/internal/chat/**", "${config-path}/internal/drill/**", "${config-path}/internal/testbed/**"]
          list-mode: lax
          allow: [github.com/postern/postern/internal/chat, github.com/postern/postern/internal/drill, github.com/postern/postern/internal/freeport, github.com/postern/postern/internal/testbed]
          deny:
            - {pkg: github.com/postern/postern/, desc: what judges Postern shares no code with it}
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # flags every integer conversion
        - G304 # reading the files that the operator names is the point
        - G404 # jitter and seeded faults need no secure randomness
    nolintlint:
      require-explanation: true
      require-specific: true

  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
    rules:
      - path: _test\.go$
        linters: [bodyclose, gocognit, gosec, unparam]
      # These start processes and hold throwaway passwords by design.
      - path: ^internal/(bench|chat|drill|testbed)/
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/postern/postern]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
