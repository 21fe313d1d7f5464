GO_BUILD = CGO_ENABLED=0 go build -trimpath -o bin/
# The race detector needs cgo, which Go turns off when there is no C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build run cluster test chaos lint bench

build:
	$(GO_BUILD) ./nsqd ./nsqlookupd ./bench ./examples/orders ./tools/cluster ./tools/chaos

run:
	$(GO_BUILD) ./nsqd
	exec bin/nsqd --all-in-one --data-path data $(ARGS)

cluster:
	$(GO_BUILD) ./nsqd ./nsqlookupd ./tools/cluster
	exec bin/cluster $(ARGS)

test:
	go test $(RACE) ./...

chaos:
	$(GO_BUILD) ./nsqd ./nsqlookupd ./tools/chaos
	exec bin/chaos $(ARGS)

lint:
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "gofmt failed or would change: $$files"; exit 1; }
	go vet ./...
	golangci-lint run ./...

bench: build
	bin/bench --strand bin/nsqd $(ARGS)
