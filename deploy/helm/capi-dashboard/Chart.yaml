apiVersion: v2
name: capi-dashboard
description: A dashboard for Kubernetes Cluster API fleets, with guarded actions
type: application
version: 0.2.0
appVersion: 0.2.0
