apiVersion: v2
name: fairast
description: Scheduled fairness scans on a Dask cluster that only they can reach.
type: application
version: 0.2.0
appVersion: 0.2.0
# For a Job's podFailurePolicy.
kubeVersion: ">=1.27.0-0"
