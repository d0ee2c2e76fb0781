"""Cases for LMDeploy, which the rules know from one row of launchers.yaml."""

from tests.cases._case import Case
from tests.cases.model_servers import script, server
from tests.support import GPU

COUNT, NO_GPU, PROBE = "launcher-gpu-count", "gpu-not-requested", "probe-kills-loading"


def serving(flags="", gpus=1, tag="latest", command="lmdeploy serve api_server example/chat", **fields):
    return server({GPU: gpus} if gpus else None, f"openmmlab/lmdeploy:{tag}", **script(f"{command} {flags}"), **fields)


def probed(port, flags=""):
    return serving(flags, livenessProbe={"tcpSocket": {"port": port}})


CASES = [
    Case(COUNT, "warn", serving("--tp 4"), ("LMDeploy with --tp 4", "ask for 4, or set it to 1")),
    Case(COUNT, "warn", serving("--tp 4 --backend pytorch"), options="deny"),
    Case(COUNT, "warn", serving("--tp 2", command="python3 -m lmdeploy serve api_server m")),
    Case(COUNT, "warn", serving("--tp 8 --nnodes 2", 2), ("4 GPUs in each pod",)),
    Case(COUNT, "warn", serving("", 2), ("1 stays idle", "set --tp to 2")),
    Case(COUNT, None, serving("--tp 4 --cp 2", 4)),
    Case(COUNT, None, serving("--tp 8 --nnodes 2", 4)),
    Case(COUNT, None, serving("--tp 4 --dp 2", 4)),
    Case(COUNT, None, serving("--tp 4 --dp 2", 8)),
    Case(COUNT, None, serving("--backend pytorch --dp 4 --ep 8", 8)),
    Case(COUNT, None, serving("--tp 4 --distributed-executor-backend ray")),
    Case(COUNT, None, serving("--tp 4", command="ray start --head; lmdeploy serve api_server m")),
    Case(NO_GPU, "warn", serving(gpus=0), ("LMDeploy", "add nvidia.com/gpu")),
    Case(NO_GPU, None, serving(gpus=0, command="lmdeploy serve proxy")),
    Case(NO_GPU, None, serving(gpus=0, tag="ascend")),
    Case(NO_GPU, None, serving("--device maca", gpus=0)),
    Case(PROBE, "warn", probed(23333), ("LMDeploy",)),
    Case(PROBE, "warn", probed(80, "--server-port 80")),
    Case(PROBE, None, probed(23333, "--server-port 80")),
    Case(PROBE, None, probed(8000)),
]
