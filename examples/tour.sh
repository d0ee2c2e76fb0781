#!/bin/sh
# What the demo runs inside `gpuwarden sandbox`. It fails if any step ends otherwise than it says.
set -eu
cd "$(dirname "$0")/.."
. examples/narration.sh

say "1. It stops GPU mistakes at apply. This is a real API server and scheduler, with nodes that run nothing."
run kubectl apply -f examples/good-pod.yaml

say "Kubernetes alone would leave this pod Pending for good."
refused examples/misspelt.yaml

say "This one would download its model and then crash."
warned examples/llm-too-large.yaml

say "No node can ever take this one."
warned examples/nine-gpus.yaml

say "2. It finds them in your files, with no cluster."
faulty gpuwarden check --strict examples/vllm-four-ways.yaml

say "3. It says why a job is not running. Here a team applies a Job, and overlooks the warning."
kubectl apply -f examples/cluster/research.yaml >/dev/null
quota_is_known() {
    [ -n "$(kubectl -n research get quota gpus -o 'jsonpath={.status.hard}')" ] &&
        kubectl -n research create --dry-run=server -f examples/over-quota-job.yaml 2>&1 | grep -q quota-exceeded
}
await "the Job drew no warning" quota_is_known
warned examples/over-quota-job.yaml -n research
why_is_known() { gpuwarden why job/over-quota -n research | grep -q "quota:"; }
await "the quota was not given as the reason" why_is_known
faulty gpuwarden why job/over-quota -n research

say "For a crash it finds the cause in the log. This log is from a file."
faulty gpuwarden why --log examples/gated-model.log

say "Two more tours: \`scripts/demo repairs\` and \`scripts/demo company\`."
