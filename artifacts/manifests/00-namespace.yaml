apiVersion: v1
kind: Namespace
metadata:
  name: tenure-system
  labels:
    app.kubernetes.io/name: tenure
