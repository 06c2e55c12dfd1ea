# The local cluster's folder. Recipes read it from the environment, so that any
# path is safe.
DIR = .cluster
export DIR

# AUDIT=1 makes the local cluster record Tenure's requests in audit.log.
AUDIT =

# The benchmark's size in namespaces, its rounds, and its scenarios (all, if empty).
N = 1000
ROUNDS = 3
ONLY =

LOCALCLUSTER = bin/tools/localcluster -dir "$$DIR" $(if $(AUDIT),-audit)

.PHONY: build up down run test bench lint generate verify localcluster
.NOTPARALLEL:

# Writes every program under cmd/ to bin/.
build:
	@echo "Building (the first build takes a few minutes)"
	@hack/build.sh bin ./cmd/...

# Starts a cluster with Tenure in the background, or restarts Tenure after an edit.
up: build localcluster
	@$(LOCALCLUSTER) up

# Stops the cluster and keeps its data.
down: localcluster
	@$(LOCALCLUSTER) down

# Starts the cluster, applies examples and shows what they produced.
run: up
	@hack/demo.sh "$$DIR"

# Runs the unit and end-to-end tests. make verify runs go vet.
test:
	go test -vet=off -count=1 -timeout=30m -ldflags='-s -w' ./...

# Measures Tenure against plain applies, on a cluster of its own.
bench: build
	@hack/build.sh bin/tools ./hack/bench
	@bin/tools/bench -n="$(N)" -rounds="$(ROUNDS)" -only="$(ONLY)"

lint:
	hack/lint.sh ./...

generate:
	hack/update-codegen.sh

verify:
	go vet ./...
	hack/verify-codegen.sh

localcluster:
	@hack/build.sh bin/tools ./hack/localcluster
