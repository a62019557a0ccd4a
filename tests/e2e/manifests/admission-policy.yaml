# Expected: a pod that the cluster's admission policy accepts is still accepted once its namespace opts in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: require-requests}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations:
    - expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).all(c,
          has(c.resources.requests) && 'memory' in c.resources.requests &&
          quantity(c.resources.requests['memory']).isGreaterThan(quantity('0')))
      message: every container must request memory
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: require-requests}
spec:
  policyName: require-requests
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {policed: "true"}}}
---
apiVersion: v1
kind: Pod
metadata: {name: compliant}
spec:
  containers:
    - name: trainer
      image: localhost/busybox:test
      command: ["true"]
      resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi, nvidia.com/gpu: 1}}
