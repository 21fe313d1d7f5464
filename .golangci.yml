version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        client:
          list-mode: lax
          files:
            - "**/clients/nsq/*.go"
            - "!$test"
          allow:
            - example.com/strand/internal/message$
            - example.com/strand/internal/filter$
            - example.com/strand/internal/wire$
          deny:
            - pkg: example.com/strand
              desc: a program that imports the client compiles none of the server
        shared:
          list-mode: lax
          files:
            - "**/internal/message/*.go"
            - "**/internal/wire/*.go"
            - "!$test"
          allow:
            - example.com/strand/internal/message$
          deny:
            - pkg: example.com/strand
              desc: the client imports this package
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    presets:
      - std-error-handling
    rules:
      # A test helper often takes the same argument at every call, for the reader's sake.
      - path: _test\.go
        linters: [unparam]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
