apiVersion: v2
name: drift-watch
description: Checks every Helm release of the cluster for drift, and serves the result as Prometheus metrics
version: 1.0.0
