version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # Imports point down. Each floor may import itself and those listed before it; docs/architecture.md has the table.
    depguard:
      rules:
        base:
          list-mode: lax
          files: ["${config-path}/internal/base/**", "!$test"]
          allow: [&base github.com/kvd/kvd/internal/base]
          deny: [&up {pkg: github.com/kvd/kvd, desc: imports must point down}]
        values:
          list-mode: lax
          files: ["${config-path}/ring/**", "${config-path}/object/**", "${config-path}/vclock/**", "!$test"]
          allow: [*base, &ring github.com/kvd/kvd/ring, &object github.com/kvd/kvd/object, &vclock github.com/kvd/kvd/vclock]
          deny: [*up]
        storage:
          list-mode: lax
          files: ["${config-path}/storage/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, &storage github.com/kvd/kvd/storage]
          deny: [*up]
        cluster:
          list-mode: lax
          files: ["${config-path}/internal/cluster/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, *storage, &cluster github.com/kvd/kvd/internal/cluster]
          deny: [*up]
        vnode:
          list-mode: lax
          files: ["${config-path}/vnode/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, *storage, *cluster, &vnode github.com/kvd/kvd/vnode]
          deny: [*up]
        replication:
          list-mode: lax
          files: ["${config-path}/coordinator/**", "${config-path}/handoff/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, *storage, *cluster, *vnode, &coordinator github.com/kvd/kvd/coordinator, &handoff github.com/kvd/kvd/handoff]
          deny: [*up]
        service:
          list-mode: lax
          files: ["${config-path}/internal/service/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, *storage, *cluster, *vnode, *coordinator, *handoff, &service github.com/kvd/kvd/internal/service]
          deny: [*up, {pkg: net/http, desc: only the protocols know HTTP}, {pkg: net/url, desc: only the protocols know HTTP}]
        admin:
          list-mode: lax
          files: ["${config-path}/internal/admin/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, *storage, *cluster, *vnode, *coordinator, *handoff, *service, &admin github.com/kvd/kvd/internal/admin]
          deny: [*up]
        protocols:
          list-mode: lax
          files: ["${config-path}/httpapi/**", "${config-path}/pbapi/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, *storage, *cluster, *vnode, *coordinator, *handoff, *service, *admin, &httpapi github.com/kvd/kvd/httpapi, &pbapi github.com/kvd/kvd/pbapi]
          deny: [*up]
        # The messages serve both ends of a connection, and link no server.
        riakpb:
          list-mode: lax
          files: ["${config-path}/pbapi/riakpb/**", "!$test"]
          deny: [*up]
        local:
          list-mode: lax
          files: ["${config-path}/internal/local/**", "!$test"]
          allow: [*ring, *service, *httpapi, github.com/kvd/kvd/internal/backend, github.com/kvd/kvd/client/failover]
          deny: [*up]
        wiring:
          list-mode: lax
          files: ["${config-path}/internal/node/**", "!$test"]
          allow: [*base, *ring, *object, *vclock, *storage, *cluster, *vnode, *coordinator, *handoff, *service, *admin, *httpapi, *pbapi, &node github.com/kvd/kvd/internal/node]
          deny: [*up]
        # A program that imports only the client links no server.
        client:
          list-mode: lax
          files: ["${config-path}/client/**", "${config-path}/internal/backend/**", "!$test"]
          allow: [*base, github.com/kvd/kvd/client, github.com/kvd/kvd/internal/backend, github.com/kvd/kvd/httpapi/api]
          deny: [*up]
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
