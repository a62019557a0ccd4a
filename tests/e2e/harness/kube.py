"""A small client of the API server. It raises on every error, so an empty answer is never a failed call."""
import http.client
import json
import ssl
import urllib.parse

import yaml

CORE, APPS, BATCH = "api/v1", "apis/apps/v1", "apis/batch/v1"
ADMISSION, RBAC = "apis/admissionregistration.k8s.io/v1", "apis/rbac.authorization.k8s.io/v1"
REMEDIATION = "apis/remediation.example.com/v1"
NAMESPACED = {
    **dict.fromkeys(["Pod", "Event", "ConfigMap", "Secret", "Service", "ServiceAccount"], CORE),
    **dict.fromkeys(["LimitRange", "ResourceQuota"], CORE),
    **dict.fromkeys(["Deployment", "DaemonSet", "StatefulSet"], APPS),
    **dict.fromkeys(["Role", "RoleBinding"], RBAC),
    **dict.fromkeys(["RebootRemediation", "RebootRemediationTemplate"], REMEDIATION),
    **dict.fromkeys(["Diagnosis", "Recording"], "apis/whichrank.dev/v1alpha1"),
    "Job": BATCH,
    "Lease": "apis/coordination.k8s.io/v1",
    "PodDisruptionBudget": "apis/policy/v1",
}
CLUSTER_WIDE = {
    **dict.fromkeys(["Node", "Namespace"], CORE),
    **dict.fromkeys(["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"], ADMISSION),
    "PriorityClass": "apis/scheduling.k8s.io/v1",
    "CustomResourceDefinition": "apis/apiextensions.k8s.io/v1",
}
ODD_PLURALS = {"Diagnosis": "diagnoses", "PriorityClass": "priorityclasses",
               "ValidatingAdmissionPolicy": "validatingadmissionpolicies"}


class ApiError(Exception):
    def __init__(self, request, code, body):
        super().__init__(f"{request}: {code} {body}")
        self.code, self.body = code, body


class Object(dict):
    """An object of the API. Names of annotations and labels are those after `whichrank.dev/`."""

    @property
    def name(self):
        return self["metadata"]["name"]

    @property
    def uid(self):
        return self["metadata"]["uid"]

    def annotation(self, name):
        """On one line."""
        return self["metadata"].get("annotations", {}).get(f"whichrank.dev/{name}", "").replace("\n", " ")

    def label(self, name):
        return self["metadata"].get("labels", {}).get(f"whichrank.dev/{name}", "")

    def condition(self, name):
        return next((each for each in self["status"].get("conditions", []) if each["type"] == name), {})

    def has_condition(self, name):
        return self.condition(name).get("status") == "True"


class Pod(Object):
    @property
    def node(self):
        return self["spec"].get("nodeName")

    @property
    def phase(self):
        return self["status"]["phase"]

    @property
    def main(self):
        """The status of its first container."""
        return self["status"].get("containerStatuses", [{"state": {}}])[0]

    @property
    def is_running(self):
        return "running" in self.main["state"]

    @property
    def injected(self):
        names = [container["name"] for container in self["spec"].get("initContainers", [])]
        return [name.removeprefix("whichrank-") for name in names if name.startswith("whichrank-")]

    def ours(self, name):
        """The status of the container `preflight` or `sidecar`."""
        statuses = self["status"].get("initContainerStatuses", [])
        return next((each for each in statuses if each["name"] == f"whichrank-{name}"), {"state": {}, "lastState": {}})

    def exit_of(self, name):
        status = self.ours(name)
        return (status["state"].get("terminated") or status["lastState"].get("terminated", {})).get("exitCode")

    @property
    def marks(self):
        """All that a verdict leaves on a pod."""
        conditions = [each["type"] for each in self["status"].get("conditions", [])
                      if each["status"] == "True" and each["type"].startswith("whichrank.dev/")]
        return list(filter(None, [self.annotation("diagnosis"), self.label("reason"), *conditions]))

    def __repr__(self):
        return f"<pod {self.name} on {self.node}: {self.phase}, {self.main['state']}, marks {self.marks}>"


def wrap(kind, fields):
    fields["metadata"].pop("managedFields", None)  # they would fill the report of a failure
    return (Pod if kind == "Pod" else Object)(fields)


class Api:
    def __init__(self, kubeconfig):
        config = yaml.safe_load(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.server = cluster["server"]
        self.tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self.tls.load_cert_chain(user["client-certificate"], user["client-key"])

    def request(self, method, path, body=None, content_type="application/json", **query):
        """Returns the answer's text."""
        query = urllib.parse.urlencode({name: value for name, value in query.items() if value})
        connection = http.client.HTTPSConnection(self.server.removeprefix("https://"), context=self.tls, timeout=120)
        try:
            connection.request(method, f"/{path}?{query}", None if body is None else json.dumps(body),
                               {"Content-Type": content_type})
            answer = connection.getresponse()
            text = answer.read().decode(errors="replace")
        finally:
            connection.close()
        if answer.status >= 300:
            raise ApiError(f"{method} {path}", answer.status, text)
        return text


class Client:
    """The objects of one namespace, and those of none."""

    def __init__(self, api, namespace):
        self.api, self.name = api, namespace

    def path(self, kind, *rest):
        start = CLUSTER_WIDE.get(kind) or f"{NAMESPACED[kind]}/namespaces/{self.name}"
        return "/".join([start, ODD_PLURALS.get(kind, kind.lower() + "s"), *rest])

    def get(self, kind, name):
        return wrap(kind, json.loads(self.api.request("GET", self.path(kind, name))))

    def list(self, kind, labels=None, fields=None):
        """Oldest first."""
        answer = json.loads(self.api.request("GET", self.path(kind), labelSelector=labels, fieldSelector=fields))
        found = [wrap(kind, item) for item in answer["items"]]
        return sorted(found, key=lambda each: (each["metadata"]["creationTimestamp"], each.uid))

    def names(self, kind, labels=None):
        return [each.name for each in self.list(kind, labels)]

    def create(self, fields, dry_run=False):
        kind = fields["kind"]
        answer = self.api.request("POST", self.path(kind), fields, dryRun=dry_run and "All", fieldValidation="Strict")
        return wrap(kind, json.loads(answer))

    def add(self, kind, name, labels=None, **fields):
        version = (CLUSTER_WIDE | NAMESPACED)[kind].split("/", 1)[1]
        metadata = {"name": name, "labels": labels or {}}
        return self.create({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})

    def patch(self, kind, name, patch, *subresource):
        self.api.request("PATCH", self.path(kind, name, *subresource), patch, "application/merge-patch+json")

    def annotate(self, kind, name, annotation, value):
        self.patch(kind, name, {"metadata": {"annotations": {f"whichrank.dev/{annotation}": value}}})

    def delete(self, kind, *name, grace=None):
        """Without a name, all of the kind."""
        self.api.request("DELETE", self.path(kind, *name), propagationPolicy="Background", gracePeriodSeconds=grace)

    def evict(self, pod):
        """As a drain does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        self.api.request("POST", self.path("Pod", pod, "eviction"), eviction)

    def logs(self, pod, container=None):
        container = container or self.get("Pod", pod)["spec"]["containers"][0]["name"]
        return self.api.request("GET", self.path("Pod", pod, "log"), container=container)

    def token(self, account="default", pod=None, audience=None):
        spec = {"audiences": [audience] if audience else []}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        answer = self.api.request("POST", self.path("ServiceAccount", account, "token"), {"spec": spec})
        return json.loads(answer)["status"]["token"]

    def token_for_operator(self, pod):
        return self.token(self.get("Pod", pod)["spec"]["serviceAccountName"], pod, "whichrank.dev")
