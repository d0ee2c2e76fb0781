"""How Kubernetes and its queues weigh a workload. The rules, the webhook and `why` all ask here."""
