"""Where a server downloads its LLM, and the limit on what that place may hold."""

from msgspec import Struct

from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.container import Container
from gpuwarden.kube.pod import Pod, mounts, normal_path
from gpuwarden.kube.quantity import Amount, quantity_or_none
from gpuwarden.regex import regex
from gpuwarden.workload.launch.commands import Script
from gpuwarden.workload.launch.served_llm import ServedLlm

# In the order in which huggingface_hub looks, each with the folder below it that holds the cache.
_CACHE_VARIABLES = {"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_HOME": "/hub"}
_HOME_VARIABLES = ("XDG_CACHE_HOME", "HOME", "TRANSFORMERS_CACHE")
_OFFLINE = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")
_MOVES = frozenset(("cd", "pushd", "ln", "mount"))
_NAME_ON_THE_HUB = regex(r"\w[\w.-]*/[\w.-]+")


class StorageLimit(Struct, frozen=True):
    amount: Amount  # bytes
    what: str  # the field that sets it, such as "sizeLimit"
    path: KeyPath
    volume: str = ""  # empty for the container's own file system


def download_folder(served: ServedLlm, pod: Pod, script: Script) -> str | None:
    """The folder into which it fetches the weights from the Hub. None if it does not, or that cannot be told."""
    launch = served.launch
    is_from_hub = _NAME_ON_THE_HUB.fullmatch(served.name.text or "")
    if not is_from_hub or launch.is_given((*served.spec.no_download_with, *_OFFLINE)):
        return None
    # From another folder the name may be a path, and a link or a mount may lead anywhere.
    moves = any(command.program in _MOVES for command in script.commands)
    if moves or not script.complete or launch.container.raw.get("workingDir"):
        return None
    if value := served.value_of(served.spec.download_dir):
        return _absolute(value.text)
    for name, below in _CACHE_VARIABLES.items():
        if value := launch.variable(name):
            return _absolute(value.text and value.text + below)
        if launch.may_hide(name):
            return None
    users = (dig(each, ("securityContext", "runAsUser")) for each in (launch.container.raw, pod.spec))
    if not served.own_image or launch.is_given(_HOME_VARIABLES) or any(users):
        return None
    return f"{served.spec.own_images[served.own_image]}/hub"


def _absolute(path: str | None) -> str | None:
    return normal_path(path) if path and path.startswith("/") else None


def limit_on(folder: str, pod: Pod, container: Container) -> StorageLimit | None:
    """The lowest limit on what the container writes in a folder. None if there is none, as on a claim."""
    by_path = {normal_path(mount.get("mountPath")): as_text(mount.get("name")) for _, mount in mounts(container)}
    if any(path.startswith(f"{folder}/") for path in by_path):  # a part of the cache may be there already
        return None
    above = max((path for path in by_path if path and f"{folder}/".startswith(f"{path}/")), key=len, default=None)
    if above is None:
        return _of_container(container, "ephemeral-storage")
    for at, volume in enumerate(map(as_map, as_list(pod.spec.get("volumes")))):
        if volume.get("name") == by_path[above] and "emptyDir" in volume:
            return _of_empty_dir(volume, (*pod.path, "volumes", at), pod, container)
    return None


def _of_empty_dir(volume: JsonMap, path: KeyPath, pod: Pod, container: Container) -> StorageLimit | None:
    name, limits = as_text(volume.get("name")), []
    if size := quantity_or_none(dig(volume, ("emptyDir", "sizeLimit"))):
        limits.append(StorageLimit(size, "sizeLimit", (*path, "emptyDir", "sizeLimit"), name))
    # The kubelet holds the pod to the sum of its containers' limits.
    resource = "memory" if dig(volume, ("emptyDir", "medium")) == "Memory" else "ephemeral-storage"
    if own := _of_container(container, resource):
        total = sum(quantity_or_none(each.limits.get(resource)) or 0 for each in pod.containers)
        limits.append(StorageLimit(total, own.what, own.path, name))
    return min(limits, key=lambda limit: limit.amount, default=None)


def _of_container(container: Container, resource: str) -> StorageLimit | None:
    amount = quantity_or_none(container.limits.get(resource))
    return StorageLimit(amount, f"{resource} limit", container.resource_path("limits", resource)) if amount else None
