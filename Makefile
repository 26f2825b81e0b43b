GO       ?= go
PYTHON   ?= python3
GOLANGCI_LINT ?= golangci-lint
RUFF     ?= ruff
FUZZTIME ?= 20s
STRESS   ?= 20
SOAK     ?= 10m
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
FLIGHTS  ?= .tools/flights-3m.parquet
BEFORE   ?= 6719451

.PHONY: build demo test test-plain test-purego lint api api-listing fuzz stress soak interop test-engines test-s3 test-postgres bench bench-native dist

build:
	$(GO) build -o bin/cowseg ./cmd/cowseg

# Loads two small files, then shows the table and what the second load changed.
demo: build
	@scripts/demo.sh bin/cowseg

# Tests that need more than Go skip themselves. They run if PYTHON or COWSEG_DATA is given.
# table takes longest, so it starts first. By default a program under the race detector sleeps a second as it ends.
test:
	GORACE=atexit_sleep_ms=0 $(GO) test -race -timeout 15m ./table ./...

# Without the race detector, and so without the invariants; the benchmark's own test too.
test-plain:
	$(GO) test ./table ./...
	cd bench && $(GO) test ./...

# The pure Go twins of the assembly kernels.
test-purego:
	$(GO) test -tags purego,invariants ./segment/...

lint:
	$(GO) vet ./...
	cd bench && $(GO) vet ./...
	$(GOLANGCI_LINT) run ./...
	cd bench && $(GOLANGCI_LINT) run ./...
	$(RUFF) check .

# Fails if the exported API has lost or changed anything that a listing in api/ holds.
api:
	$(GO) run ./internal/test/apicheck check api/*.txt

# Records the exported API of this tree as that of a release: make api-listing RELEASE=v1.1.0
api-listing:
	$(if $(RELEASE),,$(error name the release, as in RELEASE=v1.1.0))
	$(GO) run ./internal/test/apicheck write api/$(RELEASE).txt

# Runs every fuzz target in turn, for FUZZTIME each.
fuzz:
	scripts/fuzz.sh $(FUZZTIME)

# The model, crash and fault tests, STRESS times as long.
stress:
	COWSEG_STRESS=$(STRESS) $(GO) test -tags invariants -count 1 -timeout 0 ./...

# Three loaders, three rounds of a thousand files, one table of months and 128 buckets, for about SOAK.
# TMPDIR must be on a disk. SOAK_DIR keeps the table in that folder. If PYTHON is given, Polars reads it.
soak:
	COWSEG_SOAK=$(SOAK) COWSEG_SOAK_DIR=$(abspath $(SOAK_DIR)) $(GO) test -count 1 -v -timeout 0 ./internal/test/soak

# PYTHON needs pyarrow, duckdb, polars and deltalake.
interop:
	interop/run.sh

# Installs and runs Spark, Trino, DuckDB and Flink. Needs Java 17, Maven and micromamba.
# PARTS takes some of those that docs/other-engines.md lists, as in PARTS="spark trino".
test-engines:
	SOAK_DIR=$(abspath $(SOAK_DIR)) interop/engines/run.sh $(PARTS)

# Needs SeaweedFS, as weed on the PATH or in WEED.
test-s3:
	scripts/test-s3.sh

# Needs PostgreSQL, and starts a server of its own. PG_BIN names the folder of initdb.
test-postgres:
	scripts/test-postgres.sh

# Both rewrite the figures in docs/performance.md. BENCH takes more flags, such as -run write.
# BEFORE is the commit or tag of the release that some measures compare with. BEFORE= leaves it out.
EARLIER = $(if $(BEFORE),.tools/cowseg-$(BEFORE))

bench: $(FLIGHTS) $(EARLIER)
	$(RUN_BENCH)

bench-native: $(FLIGHTS) $(EARLIER)
	$(RUN_BENCH) -python $(PYTHON)

RUN_BENCH = cd bench && $(GO) run . -flights $(abspath $(FLIGHTS)) -results results.json -page ../docs/performance.md \
	$(if $(BEFORE),-before $(abspath $(EARLIER))) -command '$(strip make $@ $(if $(BENCH),BENCH="$(BENCH)"))' $(BENCH)

.tools/flights-3m.parquet:
	mkdir -p .tools
	cd .tools && tar -xzf "$$(npm pack --silent vega-datasets@3.3.1)" --strip-components 2 package/data/flights-3m.parquet

# The command as it was at a commit, from the history of this repository.
.tools/cowseg-%:
	mkdir -p $@.src
	git archive -o $@.src/source.tar $*
	cd $@.src && tar -xf source.tar && $(GO) build -buildvcs=false -o $(abspath $@) ./cmd/cowseg
	rm -r $@.src

dist:
	scripts/dist.sh $(VERSION)
