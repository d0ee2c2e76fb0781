#!/bin/sh
# What `scripts/demo repairs` runs inside `gpuwarden sandbox`. It fails if any step ends otherwise than it says.
set -eu
cd "$(dirname "$0")/.."
. examples/narration.sh

say "A real API server and scheduler, with these nodes."
run kubectl get nodes -o 'custom-columns=NODE:.metadata.name,MODEL:.metadata.labels.accelerator,GPUS:.status.allocatable.nvidia\.com/gpu'

say "A Deployment from 2017 is stored as written."
warned examples/legacy-deployment.yaml

say "Its pods are rewritten, and the scheduler binds them to the model that it names."
are_bound() { [ "$(kubectl get pods -l app=legacy --field-selector spec.nodeName=p100 -o name | wc -l)" -eq 2 ]; }
await "the pods were not bound to the P100 node" are_bound
run kubectl get pods -l app=legacy -o 'custom-columns=POD:.metadata.name,NODE:.spec.nodeName,LIMITS:.spec.containers[0].resources.limits,VOLUMES:.spec.volumes'

say "Where only the author knows what was meant, nothing is repaired. The refusal gives the remedy."
refused examples/half-a-gpu.yaml
refused examples/mgpu-job.yaml
