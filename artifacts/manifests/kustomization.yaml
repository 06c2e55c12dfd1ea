# Generated from artifacts/chart by make generate. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - 00-namespace.yaml
  - 10-server.yaml
  - 20-executor.yaml
  - 30-user-roles.yaml
  - 31-permit-roles.yaml
  - 32-tenancy-roles.yaml
  - 40-workload.yaml
