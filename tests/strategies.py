"""Random pods, for property tests."""

import copy
import json

from hypothesis import strategies as st

from tests.cases import OLD_AFFINITY, OLD_LABEL
from tests.support import GPU, LEGACY, SHARE, V, affinity, container, need, pod

MODELS = ["nvidia-tesla-k80", "nvidia-tesla-p100", "nvidia-tesla-t4"]
LABELS = {"accelerator": MODELS, "zone": ["a", "b"]}

amounts = st.sampled_from([1, 1, 2, "2", "2000m", 0, 0.5, 9, 1000, 3000, "8k", "1Gi"])
names = st.sampled_from(
    [GPU, GPU, LEGACY, LEGACY, "amd.com/gpu", "nvidia.com/gpus", V + "mgpu-core", V + "mgpu-memory"]
)


@st.composite
def requirements(draw):
    key = draw(st.sampled_from(sorted(LABELS)))
    operator = draw(st.sampled_from(["In", "In", "NotIn", "Exists", "DoesNotExist"]))
    values = draw(st.lists(st.sampled_from(LABELS[key]), min_size=1, unique=True)) if "In" in operator else []
    return need(key, operator, *values)


placements = st.fixed_dictionaries(
    {},
    optional={
        "nodeSelector": st.fixed_dictionaries({}, optional={key: st.sampled_from(v) for key, v in LABELS.items()}),
        "affinity": st.lists(st.lists(requirements(), max_size=2), min_size=1, max_size=3).map(lambda t: affinity(*t)),
    },
)


@st.composite
def containers(draw, name):
    limits = draw(st.one_of(st.just(SHARE), st.dictionaries(names, amounts, max_size=2)))
    requests = draw(st.one_of(st.none(), st.just(limits), st.dictionaries(names, amounts, max_size=1)))
    mounted = draw(st.lists(st.sampled_from(["driver", "data", "cuda"]), unique=True))
    fields = {"volumeMounts": [{"name": each, "mountPath": f"/mnt/{each}"} for each in mounted]} if mounted else {}
    return container(limits, requests, name=name, **fields)


@st.composite
def pods(draw):
    spec = draw(placements)
    if draw(st.integers(0, 5)) == 0:
        spec["nodeSelector"] = {**spec.get("nodeSelector", {}), OLD_LABEL: "Tesla-K80"}
    if draw(st.booleans()):
        spec["initContainers"] = [draw(containers("init"))]
    paths = {"driver": "/usr/lib/nvidia-375", "data": "/data", "cuda": "/usr/lib/x86_64-linux-gnu/libcuda.so.1"}
    result = pod(
        labels=draw(st.fixed_dictionaries({}, optional={"accelerator": st.sampled_from([*MODELS, "t4", "gpu"])})),
        annotations=draw(st.sampled_from([{}, {}, OLD_AFFINITY, {"gpuwarden.io/min-gpu-memory": "16Gi"}])),
        volumes=[{"name": name, "hostPath": {"path": path}} for name, path in paths.items()],
        **spec,
    )
    result["spec"]["containers"] = [draw(containers(f"c{at}")) for at in range(draw(st.integers(1, 2)))]
    return result


junk = st.recursive(
    st.one_of(
        st.none(), st.booleans(), st.integers(-2, 3), st.floats(-2, 2), st.sampled_from(["", "x", GPU, "\n\x1b"])
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "limits", GPU, "key"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield (*path, step)
        yield from paths_in(child, (*path, step))


@st.composite
def damaged(draw, objects):
    """An object with one or two of its values replaced by something of the wrong shape."""

    obj = json.loads(json.dumps(draw(objects)))
    for _ in range(draw(st.integers(1, 2))):
        *parents, last = draw(st.sampled_from(list(paths_in(obj))))
        target = obj
        for step in parents:
            target = target[step]
        target[last] = copy.deepcopy(draw(junk))
    return obj
