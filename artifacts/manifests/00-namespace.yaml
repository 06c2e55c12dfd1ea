# Generated from artifacts/chart by make generate. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: tenure-system
  labels:
    app.kubernetes.io/name: tenure
    pod-security.kubernetes.io/enforce: restricted
