apiVersion: v2
name: whichrank
description: Keeps training pods off broken GPU nodes, and names the rank and the cause when a job fails
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [gpu, nccl, pytorch, rdma]
annotations:
  artifacthub.io/license: Apache-2.0
