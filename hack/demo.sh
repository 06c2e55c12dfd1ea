#!/usr/bin/env bash
# Usage: hack/demo.sh FOLDER
# Applies examples to the local cluster in FOLDER and shows what they produced.
set -euo pipefail

dir=$(CDPATH='' cd -- "$1" && pwd)
cd "$(dirname "$0")/.."
export KUBECONFIG=$dir/kubeconfig PATH=$dir/bin:$PATH

# Each example's replication has the name of its file.
examples=(hello pull-secret default-deny)

show() {
  printf '\n$ kubectl %s\n' "$*"
  kubectl "$@"
}

show apply -f artifacts/examples/tenants.yaml
for example in "${examples[@]}"; do
  show apply -f "artifacts/examples/$example.yaml"
done
if ! kubectl wait --for=condition=Ready --timeout=60s "${examples[@]/#/globaltenantresource/}" >/dev/null; then
  show get globaltenantresources
  echo "The examples did not become ready. The server's log is $dir/tenure.log." >&2
  exit 1
fi

show get tenants
show get globaltenantresources
show get configmaps,secrets,networkpolicies -A -l projectcapsule.dev/managed-by=resources

greetings='kubectl get configmaps -A --field-selector metadata.name=hello -o custom-columns=NAMESPACE:.metadata.namespace,GREETING:.data.greeting'
cat <<END

Tenure made those objects, and keeps them there. The cluster is still running.
To use it from this folder, paste:

  export KUBECONFIG=$(printf %q "$KUBECONFIG") PATH=$(printf %q "$dir/bin"):"\$PATH"

Add a namespace to a Tenant, and it gets its copies:

  kubectl create namespace payroll-test
  kubectl label namespace payroll-test capsule.clastix.io/tenant=payroll
  $greetings

Edit the example, and every copy changes:

  sed 's/Hello,/Welcome,/' artifacts/examples/hello.yaml | kubectl apply -f -
  $greetings

Delete it, and they go:

  kubectl delete globaltenantresource hello
  $greetings

Stop the cluster, keeping its data:

  make down DIR=$(printf %q "$1")
END
