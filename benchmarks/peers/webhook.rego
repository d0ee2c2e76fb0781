package system

import data.gpu

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

response := {"uid": input.request.uid, "allowed": false, "status": {"message": concat("\n", gpu.deny)}} if {
	count(gpu.deny) > 0
} else := {"uid": input.request.uid, "allowed": true, "patchType": "JSONPatch", "patch": encoded} if {
	count(gpu.patch) > 0
	encoded := base64.encode(json.marshal(gpu.patch))
} else := {"uid": input.request.uid, "allowed": true}
