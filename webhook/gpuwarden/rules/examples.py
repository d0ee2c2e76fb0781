"""The manifests on a rule's page. They also run as tests."""

from msgspec import Struct


class Example(Struct, frozen=True):
    bad: str
    good: str
    options: str = "{}"
    pools: str = ""
    cluster: str = ""  # objects, as `--cluster` reads them


def _indented(text: str, depth: int) -> list[str]:
    return [" " * depth + line for line in text.splitlines()]


def pod_yaml(
    limits: str = "nvidia.com/gpu: 1", *, resources: str = "", container: str = "", spec: str = "", metadata: str = ""
) -> str:
    """A whole Pod, from the lines that matter."""
    block = [*(["        limits:", *_indented(limits, 10)] if limits else []), *_indented(resources, 8)]
    lines = [
        *("apiVersion: v1", "kind: Pod", "metadata:", "  name: example", *_indented(metadata, 2)),
        *("spec:", "  containers:", "    - name: train", "      image: trainer"),
        *(["      resources:", *block] if block else []),
        *_indented(container, 6),
        *_indented(spec, 2),
    ]
    return "\n".join(lines) + "\n"


def server_yaml(limits: str = "nvidia.com/gpu: 1", *, container: str = "", spec: str = "") -> str:
    """A whole Pod that runs vLLM."""
    text = pod_yaml(limits, container=f"args: [--model, example/chat]\n{container}", spec=spec)
    return text.replace("name: train", "name: serve").replace("image: trainer", "image: vllm/vllm-openai:v0.11.0")


def job_yaml(spec: str = "", *, pod: str = pod_yaml(), metadata: str = "") -> str:
    """A whole Job, whose template has the spec of `pod`."""
    return _workload_yaml("batch/v1", "Job", metadata, spec, f"{_spec_of(pod)}  restartPolicy: Never")


def deployment_yaml(spec: str = "", *, pod: str = pod_yaml(), metadata: str = "") -> str:
    """A whole Deployment, whose template has the spec of `pod`."""
    selector = "selector:\n  matchLabels: {app: example}"
    template = f"metadata:\n  labels: {{app: example}}\n{_spec_of(pod)}"
    return _workload_yaml("apps/v1", "Deployment", metadata, f"{spec}\n{selector}".lstrip(), template)


def _spec_of(pod: str) -> str:
    return pod[pod.index("\nspec:") + 1 :]


def _workload_yaml(api_version: str, kind: str, metadata: str, spec: str, template: str) -> str:
    lines = [
        *(f"apiVersion: {api_version}", f"kind: {kind}", "metadata:", "  name: example", *_indented(metadata, 2)),
        *("spec:", *_indented(spec, 2), "  template:", *_indented(template, 4)),
    ]
    return "\n".join(lines) + "\n"
