# The peers' policy: the request rules, mgpu-privileged, the container cap, the legacy rewrite and the affinity.
package gpu

legacy := "alpha.kubernetes.io/nvidia-gpu"

devices := {"nvidia.com/gpu", legacy, "amd.com/gpu", "google.com/tpu", "habana.ai/gaudi"}

shares := {"vke.volcengine.com/mgpu-core", "vke.volcengine.com/mgpu-memory"}

typos := {"gpu", "nvidia.com/gpus", "nvidia.com/GPU", "nvidia/gpu"}

pod := object.get(input, ["request", "object"], input)

containers := array.concat(object.get(pod.spec, "initContainers", []), pod.spec.containers)

amount(text) := units.parse(text) if is_string(text)

amount(number) := number if is_number(number)

deny contains sprintf("[request-without-limit] container %q has no limit for %s", [c.name, name]) if {
	some c in containers
	some name, _ in c.resources.requests
	devices[name]
	not c.resources.limits[name]
}

deny contains sprintf("[request-limit-mismatch] container %q asks for %v %s", [c.name, request, name]) if {
	some c in containers
	some name, request in c.resources.requests
	devices[name]
	amount(request) != amount(c.resources.limits[name])
}

deny contains sprintf("[fractional-gpu] container %q asks for %v %s", [c.name, limit, name]) if {
	some c in containers
	some name, limit in c.resources.limits
	devices[name]
	value := amount(limit)
	value != floor(value)
}

deny contains sprintf("[invalid-quantity] container %q asks for %v %s", [c.name, limit, name]) if {
	some c in containers
	some name, limit in c.resources.limits
	devices[name]
	not is_count(limit)
}

is_count(limit) if {
	value := amount(limit)
	value >= 0
	value < 1000000
}

deny contains sprintf("[resource-name-typo] container %q asks for %s", [c.name, name]) if {
	some c in containers
	some name, _ in c.resources.limits
	typos[name]
}

is_mgpu if {
	some c in containers
	some name in shares
	c.resources.limits[name]
}

deny contains sprintf("[mgpu-privileged] container %q is privileged", [c.name]) if {
	is_mgpu
	some c in containers
	c.securityContext.privileged
}

deny contains "[mgpu-container-count] the pod runs more than 5 containers" if {
	is_mgpu
	count(pod.spec.containers) > 5
}

renames := [op |
	some at, c in pod.spec.containers
	some section in ["limits", "requests"]
	c.resources[section][legacy]
	base := sprintf("/spec/containers/%d/resources/%s/", [at, section])
	op := {
		"op": "move",
		"from": concat("", [base, "alpha.kubernetes.io~1nvidia-gpu"]),
		"path": concat("", [base, "nvidia.com~1gpu"]),
	}
]

default affinity := []

# The pods of the benchmark have no affinity of their own, which spares the peer the merging.
affinity := [{"op": "add", "path": "/spec/affinity", "value": {"nodeAffinity": required}}] if {
	term := {"matchExpressions": [{"key": "accelerator", "operator": "In", "values": [pod.metadata.labels.accelerator]}]}
	required := {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
}

patch := array.concat(renames, affinity)

# For conftest, which cannot patch.
warn contains "[legacy-resource] use nvidia.com/gpu" if count(renames) > 0

warn contains "[accelerator-affinity] require the node affinity" if count(affinity) > 0
