# RBAC cannot say "only my own pod". This does, for every account named whichrank-standalone. Apply it once a cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: whichrank-standalone
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE]}
  matchConditions:
    - name: is-whichrank
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:whichrank-standalone$')
  variables:
    - name: isPod
      expression: request.resource.resource == 'pods'
    - name: target
      expression: "variables.isPod ? dyn(oldObject).metadata.uid : dyn(object).involvedObject.uid"
    - name: ours
      expression: "['whichrank.dev/preflight', 'whichrank.dev/diagnosis', 'whichrank.dev/straggler', 'whichrank.dev/reason']"
    - name: new
      expression: dyn(object).metadata
    - name: old
      expression: dyn(oldObject).metadata
  validations:
    - message: whichrank may write only about its own pod
      expression: variables.target in request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([])
    - message: whichrank may change only its own labels and annotations
      expression: >-
        !variables.isPod || (
          dyn(object).spec == dyn(oldObject).spec &&
          variables.new.?finalizers == variables.old.?finalizers &&
          variables.new.?ownerReferences == variables.old.?ownerReferences &&
          [[variables.new.?labels.orValue({}), variables.old.?labels.orValue({})],
           [variables.new.?annotations.orValue({}), variables.old.?annotations.orValue({})]].all(pair,
            pair.all(side, side.all(key, key in variables.ours || pair[0][?key] == pair[1][?key]))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: whichrank-standalone
spec:
  policyName: whichrank-standalone
  validationActions: [Deny]
