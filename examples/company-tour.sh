#!/bin/sh
# What `scripts/demo company` runs inside a sandbox with policies/company. It fails if any step ends otherwise than it says.
set -eu
cd "$(dirname "$0")/.."
. examples/narration.sh

say "Kueue is not installed here, as the notes above say. The webhook knows its queues from a file."

say "Under a company's policy, two teams apply the same Job, which names only its GPU, and get no warning."
for team in research analytics; do
    told=$(run kubectl -n "$team" apply -f examples/plain-job.yaml)
    echo "$told"
    case $told in *Warning*) give_up "expected no warning" ;; esac
done

say "Each has its team's queue, and its pod the team's cost centre, priority and nodes."
are_bound() { [ "$(kubectl get pods -A -l job-name=plain --field-selector spec.nodeName!= -o name | wc -l)" -eq 2 ]; }
await "the pods were not bound" are_bound
run kubectl get jobs -A -o 'custom-columns=TEAM:.metadata.namespace,QUEUE:.metadata.labels.kueue\.x-k8s\.io/queue-name'
run kubectl get pods -A -o 'custom-columns=TEAM:.metadata.namespace,PAYS:.metadata.labels.cost-centre,CLASS:.spec.priorityClassName,NODE:.spec.nodeName'
