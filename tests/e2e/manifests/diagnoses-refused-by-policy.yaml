# Expected: no pod is labelled with a Diagnosis that this policy refuses, and it is written once the binding has gone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-diagnoses}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [whichrank.dev], apiVersions: ["*"], operations: [CREATE], resources: [diagnoses]}]
  validations: [{expression: "false", message: no Diagnoses here}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-diagnoses}
spec: {policyName: no-diagnoses, validationActions: [Deny]}
