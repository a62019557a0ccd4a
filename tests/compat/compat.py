#!/usr/bin/env python3
"""What users of commits 8bac11d and 77e7066 rely on still holds.

usage: compat.py SUBJECT                    check the programs in $BIN, and this checkout
       compat.py SUBJECT --record CHECKOUT  add the facts of a built checkout of a release to expected/SUBJECT.txt

Each subject observes a set of facts, one a line. Every fact of an old release must be among today's, so additions and
new wording pass. stored/ holds what a user would have kept. Its capture and bundle were written by 8bac11d, and its
node record and fabric reports by 77e7066's code.
"""
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

HERE = Path(__file__).resolve().parent
STORED = HERE / "stored"
JOBS = HERE.parent / "recordings/jobs"
RECORDING = "--record" in sys.argv
SOURCE = Path(sys.argv[-1]).resolve() if RECORDING else HERE.parents[1]
BIN = SOURCE / "build/bin" if RECORDING else Path(os.environ.get("BIN", SOURCE / "build/bin")).resolve()
SKIPPED = 77


def run(program, *arguments, **settings):
    return subprocess.run([BIN / program, *arguments], env={"PATH": os.environ["PATH"]} | settings,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, timeout=120)


def keys_of(value, path=""):
    """Each key's path, and its type unless it is null."""
    if value is not None and path:
        yield f"key {path} is {'number' if type(value) in (int, float) else type(value).__name__}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"key {path}.{key}"
            yield from keys_of(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_of(item, path + "[]")


def diagnosed(case, *arguments, kept=(), **settings):
    done = run("whichrank", "diagnose", "--output", "json", *arguments, **settings)
    verdict = json.loads(done.stdout or sys.exit(f"{case}: {done.stderr}"))
    yield from keys_of(verdict)
    yield f"{case}: exit {done.returncode}"
    yield f"{case}: culprits {[(culprit['rank'], culprit['pod'], culprit['node']) for culprit in verdict['culprits']]}"
    for key in ("schema", "reason", *kept):
        yield f"{case}: {key} {verdict.get(key)}"
    for cause in verdict["causes"]:
        if cause["status"] == "confirmed":
            yield f"{case}: confirms {cause['id']}"


def flags():
    commands = [["whichrank", name] for name in re.findall(r"^  ([a-z]+)  ", run("whichrank", "--help").stdout, re.MULTILINE)]
    commands += [["whichrank" + name] for name in ("", "-preflight", "-sidecar", "-agent", "-operator", "-fabric")]
    for command in commands:
        name = " ".join(command)
        for names, rest in re.findall(r"^ +(-[-\w,]+)(.*)", run(*command, "--help").stdout, re.MULTILINE):
            takes_value = re.match(r" \S", rest) is not None
            for flag in names.split(","):
                yield f"{name} {flag}{' VALUE' if takes_value else ''}"
        yield f"{name}: exit {run(*command, '--no-such-flag').returncode} for an unknown flag"


def verdicts():
    for job in ("healthy", "stall", "raise", "oom", "kill", "op", "samehost", "live-ddp", "pods-stall"):
        yield from diagnosed(job, JOBS / job / "input", kept=["owner"])
    yield f"a missing file: exit {run('whichrank', 'diagnose', 'no-such-file').returncode}"
    for line in run("whichrank", "explain").stdout.splitlines():
        if line.startswith(" "):
            yield from (f"explain knows {word}" for word in re.findall(r"[\w-]+", line))


def rules():
    for log in sorted((STORED / "logs").iterdir()):
        yield from diagnosed(log.stem, "--rules", STORED / "rules.yaml", log, kept=["owner"])
    yield f"probe: exit {run('whichrank', 'diagnose', STORED / 'logs/probe.log').returncode} without the rules"


def preflight():
    subprocess.run(["tar", "xf", STORED / "capture.tar.gz"], check=True)
    faulty = {"NCCL_IB_HCA": "mlx5_0,mlx5_1"}
    cases = {
        "capture": ([], faulty),
        "observe": (["--mode", "observe"], faulty),
        "skip": (["--skip", "acs,rdma-ports,driver,pcie-link,gpu-health"], faulty),
        "config": (["--config", STORED / "preflight.yaml"], faulty),
        "config in the environment": (["--injected"], faulty | {"WHICHRANK_CONFIG": (STORED / "preflight.yaml").read_text()}),
        "twins": (["--only", "hostname", "--peers", STORED / "peers.yaml"], {}),
    }
    for case, (arguments, settings) in cases.items():
        done = run("whichrank-preflight", "--root", "host", "--output", "json", *arguments, **settings)
        report = json.loads(done.stdout or sys.exit(f"{case}: {done.stderr}"))
        yield from keys_of(report)
        yield f"{case}: exit {done.returncode}, blocked {report['blocked']}, schema {report['schema']}"
        for check in report["checks"]:
            yield f"check {check['id']}"
            if check["id"] in ("acs", "rdma-ports", "hostname"):
                yield f"{case}: {check['id']} {check['status']}"


def bundle():
    published = ["owner", "certainty", "summary", "next"]
    yield from diagnosed("archive", STORED / "bundle.tar.gz", kept=published)
    yield from diagnosed("its logs", STORED / "bundle.tar.gz", "--logs-only")
    subprocess.run(["tar", "xf", STORED / "bundle.tar.gz"], check=True)
    yield from diagnosed("unpacked", "whichrank-bundle", kept=published)


def fake_cluster(**resources):
    """Returns the settings with which kubectl answers from these objects."""
    for resource, objects in resources.items():
        Path(resource).write_text("".join(json.dumps(each) for each in objects))
    return {"FAKE_CLUSTER": os.getcwd(), "PATH": f"{HERE.parent / 'cli/fake'}:{os.environ['PATH']}"}


def diagnosis():
    """A cluster in which only the Diagnosis is left of a job."""
    shutil.copy(STORED / "diagnosis.json", "diagnoses.whichrank.dev")
    yield from diagnosed("job/stall", "job/stall", kept=["owner", "certainty", "summary", "next", "waiting_ranks"],
                         **fake_cluster(pods=[]))
    done = run("whichrank", "report", "--output=json", **fake_cluster())
    yield f"report: exit {done.returncode}"
    yield from (f"report: {key}" for key in keys_of(json.loads(done.stdout)))


def nodes():
    """A node that was in repair at the upgrade."""
    node = {"metadata": {"name": "gpu-0", "annotations": {"whichrank.dev/record": (STORED / "node-record.json").read_text()}},
            "spec": {"taints": [{"key": "whichrank.dev/node-fault", "effect": "NoSchedule"}]},
            "status": {"capacity": {"nvidia.com/gpu": "8"}, "allocatable": {"nvidia.com/gpu": "8"},
                       "conditions": [{"type": "Ready", "status": "True"}]}}
    Path("diagnoses.whichrank.dev").touch()
    done = run("whichrank", "nodes", "--output=json", **fake_cluster(nodes=[node], pods=[]))
    answer = json.loads(done.stdout)
    yield f"exit {done.returncode}"
    yield from keys_of(answer)
    yield from (f"{key} {value}" for key, value in answer["nodes"][0].items() if value)


def fabric():
    """The command line reads the report of an operator of that release."""
    labels = {"app.kubernetes.io/name": "whichrank,app.kubernetes.io/component"}  # as the fake splits a selector
    operator = {"metadata": {"name": "whichrank-0", "namespace": "whichrank", "labels": labels},
                "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    cluster = fake_cluster(pods=[operator])
    for case in "sound", "faulty":
        shutil.copy(STORED / f"fabric-{case}.json", "exec")
        for form in "text", "html", "json":
            done = run("whichrank", "fabric", f"--output={form}", **cluster)
            yield f"{case} as {form}: exit {done.returncode}, names gpu-2: {'gpu-2' in done.stdout}"
        yield from keys_of(json.loads(done.stdout or sys.exit(done.stderr)))


def wrapper():
    """`whichrank run`."""
    for code in 0, 7:
        yield f"exit {run('whichrank', 'run', '--preflight=off', '--', 'sh', '-c', f'exit {code}').returncode} for {code}"
    yield f"exit {run('whichrank', 'run', '--preflight=off', '--', 'no-such-program').returncode} for a missing program"
    done = run("whichrank", "run", "--preflight=off", "--", "sh", "-c", 'cat "$0"/*.log; exit 1', JOBS / "stall/input")
    yield from re.findall(r"^whichrank: \w+:", done.stderr, re.MULTILINE)
    yield from re.findall(r"^(NCCL_\w+|WHICHRANK_\w+)=", run("whichrank", "run", "--preflight=off", "--", "env").stdout, re.MULTILINE)


def program_text():
    folders = ("agent", "cli", "lib", "operator", "preflight", "sidecar")
    return "".join(path.read_text() for folder in folders for kind in ("*.cpp", "*.h") for path in (SOURCE / folder).rglob(kind))


def scraped_sidecar():
    """Started as the webhook of that release started it, until it has diagnosed a failure."""
    run("whichrank-preflight", "--injected", "--termination-log=ended", "--report=preflight.json", "--only=hostname")
    shutil.copy(JOBS / "stall/input/trainer-0.log", "job.log")
    command = [BIN / "whichrank-sidecar", "--injected", "--termination-log=ended", "--preflight-report=preflight.json",
               "--dumps=trace_*", "--container=trainer", "--log=job.log", "--ras-address=off", "--metrics-address=127.0.0.1:0"]
    with subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as sidecar:
        try:
            port = next(found[1] for line in sidecar.stderr if (found := re.search(r"metrics on port (\d+)", line)))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(600):
                text = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
                if "whichrank_diagnosis{" in text:
                    break
                time.sleep(0.1)
        finally:
            sidecar.terminate()
    return text, sidecar.returncode


def metrics():
    text, status = scraped_sidecar()
    yield f"the sidecar exits {status} on SIGTERM"
    yield from re.findall(r"^(?:# TYPE .*|whichrank_(?:diagnosis|log_lines_total|log_bytes_total)\b.*)$", text, re.MULTILINE)
    for name, labels in re.findall(r"^(\w+){(.*)}", text, re.MULTILINE):
        yield f"{name} is served with {re.findall(r'([a-z_]+)=', labels)}"
    # The operator and the agent start only in a cluster, so their declarations and documented labels stand in.
    for kind, name in re.findall(r'(?i:(counter|gauge))\w*\(\s*"([a-z_]+)",\s*"', program_text()):
        yield f"{name} is declared as a {kind.lower()}"
    for name, labels in re.findall(r"`([a-z_]+){([a-z_,]+)}`", (SOURCE / "docs/metrics.md").read_text()):
        yield from (f"{name} is documented with {label}" for label in labels.split(","))
    yield from re.findall(r"alert: \w+", (SOURCE / "charts/whichrank/files/alerts.yaml").read_text())


def names():
    """Of labels, annotations, conditions, containers, routes, and the variables that injected pods hold."""
    yield from re.findall(r'"(whichrank\.dev/[\w-]+|whichrank-(?:preflight|sidecar)|WHICHRANK_[A-Z_]+|/v1/[a-z]+)"', program_text())


def leaves_of(values, path=()):
    for key, value in values.items():
        is_group = isinstance(value, dict) and len(path) == 0
        yield from leaves_of(value, (key,)) if is_group else [(*path, key)]


def chart():
    tools = subprocess.run(["bash", "-c", 'source scripts/common.sh; echo "$WHICHRANK_TOOLS"', "scripts/test"],
                           cwd=HERE.parents[1], capture_output=True, text=True, check=True).stdout.strip()
    helm = shutil.which("helm", path=f"{tools}/chart/bin:{os.environ['PATH']}")
    if not helm:
        print("SKIPPED: this test needs helm, which needs micromamba")
        sys.exit(SKIPPED)

    def render(values):
        return subprocess.run([helm, "template", "whichrank", SOURCE / "charts/whichrank", "--values", "-"],
                              input=json.dumps(values), stdout=subprocess.PIPE, text=True, check=True).stdout

    # Every value in the file differs from its default, so leaving one out must change what is installed.
    text = (STORED / "values.json").read_text()
    whole = render(json.loads(text))
    yield f"rendering is {'repeatable' if render(json.loads(text)) == whole else 'random'}"
    for path in leaves_of(json.loads(text)):
        values = json.loads(text)
        del (values[path[0]] if len(path) > 1 else values)[path[-1]]
        if render(values) != whole:
            yield f"{'.'.join(path)} has an effect"
    definition = next(part for part in whole.split("\n---\n") if "kind: CustomResourceDefinition" in part)
    yield from (f"the CRD has {line}" for line in re.findall(r"(?:group|plural|scope|jsonPath): [\w.\[\]]+|v1alpha1", definition))
    fields = set(re.findall(r"(\w+):", definition))
    stored = json.loads((STORED / "diagnosis.json").read_text())
    for key in [*stored["spec"], *stored["status"]]:
        if key in fields or "x-kubernetes-preserve-unknown-fields" in definition:
            yield f"the CRD keeps {key}"


def main():
    subjects = [flags, verdicts, rules, preflight, bundle, diagnosis, nodes, fabric, wrapper, metrics, names, chart]
    subject = {function.__name__: function for function in subjects}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        facts = set(subject())
    file = HERE / "expected" / f"{subject.__name__}.txt"
    if RECORDING:
        facts |= set(file.read_text().splitlines() if file.exists() else [])
        file.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
        return
    expected = file.read_text().splitlines()
    lost = [fact for fact in expected if fact not in facts]
    if lost or not expected:
        sys.exit("\n".join(["No longer so:", *lost, "", "New:", *sorted(facts - set(expected))]))
    print(f"ok: {len(expected)} facts hold")


main()
