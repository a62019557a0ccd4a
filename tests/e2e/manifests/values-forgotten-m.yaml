# Expected (chart values): Helm and the operator refuse 200 CPUs, which is 200m with its unit forgotten.
sidecar: {resources: {cpu: 200}}
