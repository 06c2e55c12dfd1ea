# The local cluster's folder. Recipes read it from the environment, so that any
# path is safe.
DIR = .cluster
export DIR

# The version of Kubernetes for the local cluster and the tests, such as 1.30.3.
KUBE_VERSION ?=
export KUBE_VERSION

# AUDIT=1 makes the local cluster record Tenure's requests in audit.log.
AUDIT =

# More flags for the server that make up starts, such as --windows-name=tenure.
FLAGS =

# The benchmark's size in namespaces, its rounds, and its scenarios (all but the largest, if empty).
N = 1000
ROUNDS = 3
ONLY =

# What make dist builds. VERSION defaults to git describe. An empty PORTABLE keeps
# the flags of make build, and its cache: quick, but only fit for this machine.
VERSION =
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PORTABLE = 1

# What make image builds: the repository IMAGE, with the tag VERSION or else the
# chart's appVersion. PUSH=1 pushes it, and otherwise it is written to ARCHIVE.
IMAGE ?=
PUSH =
ARCHIVE = bin/image.tar
image: PLATFORMS = linux/amd64 linux/arm64

# How often the soak and make test-pods kill the server, and the seed that says where.
KILLS = 200
test-pods: KILLS = 100
SEED = 1

# The tests that make test-pods runs, as a pattern for go test -run (all, if empty).
RUN =

# How long make fuzz runs each fuzzer.
FUZZTIME = 1m

LOCALCLUSTER = bin/tools/localcluster -dir "$$DIR" $(if $(AUDIT),-audit)

.PHONY: image test-pods dist verify-install build up down run picture test race fuzz soak bench lint generate verify localcluster
.NOTPARALLEL:

# Writes every program under cmd/ to bin/.
build:
	@echo "Building (the first build takes a few minutes)"
	@hack/build.sh bin ./cmd/...

# Starts a cluster with Tenure in the background, or restarts Tenure after an edit.
up: build localcluster
	@$(LOCALCLUSTER) up $(FLAGS)

# Stops the cluster and keeps its data.
down: localcluster
	@$(LOCALCLUSTER) down

# Starts the cluster, applies examples and shows what they produced.
run: up
	@hack/demo.sh "$$DIR"

# Draws the README's picture, from a diff on the local cluster.
picture: up
	@hack/picture.sh "$$DIR"

# Runs the unit and end-to-end tests. make verify runs go vet.
test:
	go test -vet=off -count=1 -timeout=30m -ldflags='-s -w' ./...

# Runs the image under a real kubelet, with helm and the manual's own commands.
test-pods:
	@[ "$$(id -u)" = 0 ] || { echo "make test-pods needs root, since a kubelet mounts volumes and makes cgroups and network links" >&2; exit 1; }
	@hack/build.sh bin ./cmd/...
	@hack/build.sh bin/tools ./hack/image ./hack/node
	@bin/tools/image -repository=localhost/tenure -platforms="linux/$$(go env GOARCH)" -archive=bin/tools/image.tar
	@go test -c -tags=pods -vet=off -ldflags='-s -w' -o bin/tools/pods.test ./test/pods
	@cd test/pods && TENURE_FAULT_ROUNDS="$(KILLS)" TENURE_FAULT_SEED="$(SEED)" ../../bin/tools/node -root=../.. \
		-image=../../bin/tools/image.tar ../../bin/tools/pods.test -test.v -test.run='$(value RUN)'

# Runs the same tests with the race detector, in the programs that they start too.
race:
	go test -race -vet=off -count=1 -timeout=90m -ldflags='-s -w' ./...

# Runs every fuzzer in turn.
fuzz:
	@hack/fuzz.sh "$(FUZZTIME)"

# Kills the server at random writes, and checks the cluster after each restart.
soak:
	TENURE_FAULT_ROUNDS="$(KILLS)" TENURE_FAULT_SEED="$(SEED)" \
		go test -vet=off -count=1 -timeout=0 -ldflags='-s -w' -v ./test/e2e -run '^TestFaultKillAtRandomWrites'

# Measures Tenure against plain applies, on a cluster of its own.
bench: build
	@hack/build.sh bin/tools ./hack/bench
	@bin/tools/bench -n="$(N)" -rounds="$(ROUNDS)" -only="$(ONLY)"

# Writes archives of both programs, checksums and a krew manifest to dist/.
dist:
	@VERSION="$(VERSION)" PLATFORMS="$(PLATFORMS)" PORTABLE="$(PORTABLE)" hack/dist.sh

# Builds the server's image without Docker, and writes an OCI archive or pushes it.
image:
	@hack/build.sh bin/tools ./hack/image
	@bin/tools/image -repository="$(IMAGE)" -version="$(VERSION)" -platforms="$(PLATFORMS)" -archive="$(ARCHIVE)" $(if $(PUSH),-push)

# Installs both programs outside the checkout, in both ways, and runs the examples.
verify-install:
	@hack/verify-install.sh

lint:
	hack/lint.sh ./...

generate:
	hack/update-codegen.sh
	go run -ldflags='-s -w' ./hack/manifests
	go run -ldflags='-s -w' ./hack/reference

verify:
	go vet -tags=pods ./...
	hack/verify-codegen.sh
	go run -ldflags='-s -w' ./hack/manifests -verify
	go run -ldflags='-s -w' ./hack/reference -verify

localcluster:
	@hack/build.sh bin/tools ./hack/localcluster
