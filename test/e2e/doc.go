// Package e2e tests Tenure through a real kube-apiserver, with only its shipped
// RBAC. The tests share one cluster. The files framework_*_test.go hold their
// helpers, and docs/development.md shows how to use them.
package e2e
