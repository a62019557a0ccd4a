# The two kinds of a remediator in the manner of medik8s. The test plays its controller.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rebootremediationtemplates.remediation.example.com}
spec:
  group: remediation.example.com
  scope: Namespaced
  names: {kind: RebootRemediationTemplate, plural: rebootremediationtemplates}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rebootremediations.remediation.example.com}
spec:
  group: remediation.example.com
  scope: Namespaced
  names: {kind: RebootRemediation, plural: rebootremediations}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
