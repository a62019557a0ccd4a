apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: diagnoses.whichrank.dev
  labels:
    {{- include "whichrank.labels" (list . "operator") | nindent 4 }}
  annotations:
    # A template, so that upgrades reach it; kept, so that uninstalling deletes no verdict.
    helm.sh/resource-policy: keep
spec:
  group: whichrank.dev
  scope: Namespaced
  names: {kind: Diagnosis, plural: diagnoses, singular: diagnosis}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Job, type: string, jsonPath: .spec.job.name}
        - {name: Reason, type: string, jsonPath: .status.reason}
        - {name: Culprit, type: string, jsonPath: .status.culprit}
        - {name: Owner, type: string, jsonPath: .status.owner}
        - {name: Action, type: string, jsonPath: .status.action}
        - {name: Job-Owner, type: string, jsonPath: .spec.job.owner}
        - {name: State, type: string, jsonPath: .status.incident.state}
        - {name: GPUs, type: number, jsonPath: .status.gpus}
        - {name: Held, type: number, jsonPath: .status.incident.gpus_held}
        - {name: GPU-Hours, type: number, jsonPath: .status.incident.gpu_hours}
        - {name: Count, type: integer, jsonPath: .status.incident.count}
        - {name: End, type: string, jsonPath: .status.incident.how}
        - {name: Recovered, type: date, jsonPath: .status.recovered}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Ended-By, type: string, jsonPath: .status.incident.by, priority: 1}
        - {name: Summary, type: string, jsonPath: .status.summary, priority: 1}
      schema:
        openAPIV3Schema:
          description: One failure or stall of a job, and its cause.
          type: object
          properties:
            spec:
              type: object
              properties:
                job:
                  type: object
                  properties:
                    kind: {type: string}
                    name: {type: string}
                    uid: {type: string}
                    owner: {type: string, description: Whose job it is. status.owner says who must act.}
                    queue: {type: string}
                attempt: {type: string, description: "The controller's count of restarts, if it keeps one."}
                expires: {type: string, format: date-time, description: "When the operator deletes this object, unless its incident is still open."}
            status:
              description: The verdict, with the fields of `whichrank diagnose --output json`.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                reason: {type: string, description: The earliest real failure that the evidence proves.}
                kind: {type: string, description: "failure; stall if no process had failed; or pause, for a stall that raised no alarm. Older objects have only `live`."}
                live: {type: boolean, description: True unless `kind` is failure.}
                owner: {type: string, description: "Who must act: code, config, node, fabric or unknown."}
                certainty: {type: string, description: "proven, likely or unknown."}
                proof: {type: string, description: "Which fact makes it proven, such as uncaught-exception. Absent unless it is."}
                summary: {type: string}
                next: {type: string, description: The step to take first.}
                culprit: {type: string, description: "The first of `culprits`, in words."}
                action: {type: string, description: "resubmit, fix or investigate. A withdrawal leaves it as it was."}
                when: {type: string, format: date-time, description: When the job failed.}
                published: {type: string, format: date-time}
                pods: {type: integer, description: How many pods the attempt had.}
                digests: {type: integer, description: How many of them were heard in full.}
                withdrawn: {type: boolean, description: The job went on after all.}
                recovered: {type: string, format: date-time, description: When it went on.}
                epoch: {type: string, format: date-time, description: When it had last recovered before. No older evidence was used.}
                job_key: {type: string, description: "The same for all Diagnoses of one gang, or of one independent pod."}
                incident:
                  description: What it has cost, and how it ended.
                  type: object
                  # Replaced whole by each apply, whoever patched it in between.
                  x-kubernetes-map-type: atomic
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    state: {type: string, description: "paused (it may be a checkpoint), open (its pods hold their GPUs) or over."}
                    gpus_held: {type: number, description: "At `counted_until`."}
                    gpu_seconds: {type: number, description: "Lost up to `counted_until`, by all occurrences."}
                    gpu_hours: {type: number, description: "The same, rounded."}
                    counted_until: {type: string, format: date-time}
                    ended: {type: string, format: date-time}
                    how: {type: string, description: "recovered, ended, deleted, suspended, preempted, evicted, deadline, node-lost, failed, succeeded or unknown."}
                    by: {type: string, description: "whichrank, kueue, job-controller, scheduler or kubelet. Absent if the cluster does not show it."}
                    lower_bound: {type: boolean, description: "Pods went away unseen, so it may have lasted longer."}
                    stall: {type: string, description: The long pause that came before a failure.}
                    count: {type: integer, description: How many attempts or independent pods met this fault.}
