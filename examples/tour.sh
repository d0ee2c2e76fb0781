#!/bin/sh
# What the demo runs inside `gpuwarden sandbox`. It fails if any step ends otherwise than it says.
set -eu
cd "$(dirname "$0")/.."

say() { printf '\n# %s\n' "$1"; }
run() { printf '$ %s\n' "$*"; "$@" 2>&1; }
refused() { if run kubectl apply -f "$1"; then echo "expected a refusal" >&2; exit 1; fi; }

say "A real API server and scheduler, with these nodes."
run kubectl get nodes -o 'custom-columns=NODE:.metadata.name,MODEL:.metadata.labels.accelerator,GPUS:.status.allocatable.nvidia\.com/gpu'

say "A good pod is admitted."
run kubectl apply -f examples/good-pod.yaml

say "Bad ones are refused, with the remedy."
refused examples/half-a-gpu.yaml
refused examples/misspelt.yaml
refused examples/mgpu-job.yaml

say "A valid pod that no node can ever take draws a warning."
run kubectl apply -f examples/nine-gpus.yaml

say "A Deployment from 2017 is stored as written."
run kubectl apply -f examples/legacy-deployment.yaml

say "Its pods are rewritten, and the scheduler binds them to the model that it names."
tries=0
until [ "$(kubectl get pods -l app=legacy --field-selector spec.nodeName=p100 -o name | wc -l)" -eq 2 ]; do
    tries=$((tries + 1))
    [ "$tries" -lt 150 ] || { echo "the pods were not bound to the P100 node" >&2; exit 1; }
    sleep 0.2
done
run kubectl get pods -l app=legacy -o 'custom-columns=POD:.metadata.name,NODE:.spec.nodeName,LIMITS:.spec.containers[0].resources.limits,VOLUMES:.spec.volumes'
