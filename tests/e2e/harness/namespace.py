"""One test's namespace."""
import concurrent.futures
import json

import yaml

from . import E2E, RECORDINGS, ROOT
from .chart import Chart
from .kube import Client
from .waiting import stays_equal, wait_equal, wait_for, wait_match
from .workloads import load, manifest

INJECTED = {"whichrank.dev/inject": "enabled"}
RESTRICTED = INJECTED | {"pod-security.kubernetes.io/enforce": "restricted"}
# Longer than the 60 s for which a peer may be pending, and for which a pod may go unheard before it is labelled.
QUIET_SECONDS = 70


class Namespace(Client):
    def __init__(self, cluster, name, labels):
        super().__init__(cluster.api, name)
        self.cluster = cluster
        self.env = cluster.env
        self.add("Namespace", name, labels)
        wait_for(lambda: self.get("ServiceAccount", "default"))

    def remove(self):
        for kind in "Job", "Deployment", "StatefulSet":
            self.delete(kind)
        self.delete("Namespace", self.name)
        self.delete("Pod", grace=1)
        wait_equal(self.pods, [])

    # Programs

    def kubectl(self, *words, **options):
        return self.cluster.kubectl("--namespace", self.name, *words, **{"env": self.env, **options})

    def describe(self, kind, name):
        return self.kubectl("describe", kind, name)

    def sh(self, pod, script, **options):
        container = self.get("Pod", pod)["spec"]["containers"][0]["name"]
        return self.kubectl("exec", pod, "-c", container, "--", "sh", "-c", script, **options)

    def whichrank(self, *words, exits=0):
        """`kubectl whichrank`, which must end with that exit code, or one of several."""
        exits = exits if isinstance(exits, tuple) else (exits,)
        return self.cluster.kubectl("whichrank", "--namespace", self.name, *words, exits=exits, env=self.env,
                                    with_stderr="json" not in words)

    def whichrank_json(self, *words, exits=0):
        return json.loads(self.whichrank(*words, "-o", "json", exits=exits))

    def node_rows(self):
        return {row["name"]: row for row in self.whichrank_json("nodes")["nodes"]}

    def become_viewer(self):
        """From now on, programs have the rights of the `view` role in this namespace, and no others."""
        self.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", f"--serviceaccount={self.name}:default")
        self.env = self.env_with_token(self.token())
        wait_for(lambda: self.kubectl("auth", "can-i", "list", "pods"))

    def env_with_token(self, token):
        config = yaml.safe_load((self.cluster.state / "kubeconfig").read_text())
        config["users"][0]["user"] = {"token": token}
        file = self.cluster.state / f"{self.name}.kubeconfig"
        file.write_text(json.dumps(config))
        return self.cluster.env | {"KUBECONFIG": str(file)}

    # Workloads

    def create_all(self, objects):
        for each in objects:
            self.create(each)
            if each["kind"] == "ResourceQuota":
                wait_for(lambda: self.get("ResourceQuota", each["metadata"]["name"])["status"]["used"])

    def start_manifest(self, name):
        self.create_all(manifest(name))

    def add_files(self, name, path):
        if name not in self.names("ConfigMap"):
            self.kubectl("create", "configmap", name, "--from-file", path)

    def add_recording(self, name):
        self.add_files(name, RECORDINGS / name / "input")

    def start(self, job):
        """A workloads.Job, with the files that it mounts."""
        self.add_files("replay", E2E / "stand_ins/replay")
        if job.recording:
            self.add_recording(job.recording)
        self.create(job)

    def allow_standalone_sidecars(self):
        self.create_all(load(ROOT / "manifests/standalone/rbac.yaml"))

    def start_twins(self, job):
        """Two pods of a gang with one hostname, the second started once the first runs. Returns the first."""
        job.restarts_in_place().one_pod_per_node().annotate("workload", "gang")
        job.pod["hostname"] = "trainer"
        job.spec.update(completionMode="NonIndexed", completions=2, parallelism=1)
        self.start(job)
        first, = self.wait_running(1)
        self.patch("Job", job["metadata"]["name"], {"spec": {"parallelism": 2}})
        return first

    def release(self, pods):
        """Lets pods that wait in replay's `await` go on together. One may end before its exec does."""
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda pod: self.sh(pod.name, ": >/tmp/go", exits=range(256)), pods))

    def pod(self, name):
        return self.get("Pod", name)

    def pods(self, job=None):
        """By their index in a Job, and then oldest first."""
        def index(pod):
            return int(pod["metadata"].get("labels", {}).get("batch.kubernetes.io/job-completion-index", 0))
        return sorted(self.list("Pod", job and f"job-name={job}"), key=index)

    def wait_pods(self, count, condition, job=None):
        """Waits until exactly so many pods meet the condition, and returns them."""
        __tracebackhide__ = True
        pods = wait_for(lambda: self.pods(job), lambda pods: sum(bool(condition(pod)) for pod in pods) == count,
                        f"{count} such pod(s)")
        return [pod for pod in pods if condition(pod)]

    def wait_running(self, count, job=None):
        __tracebackhide__ = True
        return self.wait_pods(count, lambda pod: pod.is_running and "deletionTimestamp" not in pod["metadata"], job)

    def wait_printed(self, pod, pattern):
        __tracebackhide__ = True
        wait_match(lambda: self.logs(pod.name), pattern)

    def wait_job(self, name, outcome):
        """Waits until it is Complete or Failed, and returns that condition."""
        __tracebackhide__ = True
        job = wait_for(lambda: self.get("Job", name),
                       lambda job: job.has_condition("Complete") or job.has_condition("Failed"), "the Job's end")
        assert job.has_condition(outcome), job["status"]
        return job.condition(outcome)

    # What whichrank says

    # A busy emulated node can take over a minute to start a pod. That is rightly PeerPending until the pod runs, and
    # is the subject of no test. So these leave out its Events, and its Diagnosis once that has been withdrawn.

    def events(self, name=None):
        """Our Warnings, about one object or all."""
        fields = "source=whichrank,type=Warning,reason!=PeerPending"
        return self.list("Event", fields=f"{fields},involvedObject.name={name}" if name else fields)

    def diagnoses(self, job=None, with_pauses=False):
        """Their statuses, oldest first."""
        found = [each["status"] for each in self.list("Diagnosis") if job in (None, each["spec"]["job"]["name"])]
        # An emulated node can also stall a job for half a minute. Such a pause is stored, and then deleted.
        found = [status for status in found if with_pauses or status.get("incident", {}).get("state") != "paused"]
        found = [status for status in found if not (status["reason"] == "PeerPending" and status["withdrawn"])]
        return sorted(found, key=lambda status: status["published"])

    def verdicts(self, job=None):
        """The reason of each Diagnosis, with the pods that it blames."""
        return [(status["reason"], *sorted({culprit.get("pod") or "" for culprit in status["culprits"]}))
                for status in self.diagnoses(job)]

    def wait_verdict(self, reason, *culprits, job=None):
        """Waits until that is the only Diagnosis, and returns its status."""
        __tracebackhide__ = True
        wait_equal(lambda: self.verdicts(job), [(reason, *sorted(culprits))])
        return self.diagnoses(job)[0]

    def complaints(self):
        """Every Diagnosis, and every Warning of ours."""
        return [status["summary"] for status in self.diagnoses()] + [event["message"] for event in self.events()]

    def wait_watched(self, count):
        """Waits for so many running pods, whose watchers the operator hears. Only then does silence mean anything."""
        __tracebackhide__ = True
        pods = self.wait_running(count)
        for pod in pods:
            if "sidecar" not in pod.injected:
                wait_equal(lambda: self.pod(pod.name).label("watched-by"), "agent")
                continue
            assert "running" in self.pod(pod.name).ours("sidecar")["state"], pod
            wait_match(lambda: self.pod(pod.name).annotation("preflight"), r"^Go\.")
        wait_for(lambda: Chart(self.cluster).metric("job_state"), lambda jobs: f'"{self.name}"' in str(jobs))
        return pods

    def stays_quiet(self, seconds=QUIET_SECONDS):
        __tracebackhide__ = True
        stays_equal(self.complaints, [], seconds)
        assert self.list("Pod", "whichrank.dev/unreported") == []

    def trouble(self):
        """For the report of a test that has failed."""
        anyhow = {"exits": (0, 1), "with_stderr": True, "env": self.cluster.env}
        sidecars = ["-l", "whichrank.dev/injected", "-c", "whichrank-sidecar", "--prefix", "--tail=10"]
        return "\n".join([self.kubectl("get", "pods,diagnoses", "-o", "wide", **anyhow),
                          self.kubectl("get", "events", "--field-selector=type=Warning", **anyhow),
                          self.kubectl("logs", *sidecars, **anyhow)])
