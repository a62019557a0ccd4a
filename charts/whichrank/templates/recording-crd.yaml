apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recordings.whichrank.dev
  labels:
    {{- include "whichrank.labels" (list . "operator") | nindent 4 }}
  annotations:
    # Kept for as long as the Diagnoses are.
    helm.sh/resource-policy: keep
spec:
  group: whichrank.dev
  scope: Namespaced
  names: {kind: Recording, plural: recordings, singular: recording}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: >-
            The evidence that led to the Diagnosis of the same name, which owns it. `whichrank bundle` reads it.
            It is an object of its own so that listing Diagnoses stays cheap.
          type: object
          properties:
            spec:
              type: object
              properties:
                data: {type: string, maxLength: 1048576, description: "The recording, gzipped and in base64."}
