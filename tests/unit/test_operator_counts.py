import pytest

from tests.cases.operators import (
    COUNT,
    FABRIC,
    VISIBLE,
    for_efa,
    leader_worker_set,
    mpi_job,
    pytorch_job,
    ray_cluster,
    role,
    scripted,
)
from tests.support import GPU, custom, findings_of, judge, only_flag, pod, run, write


@pytest.mark.parametrize(
    ("rule", "obj"),
    [
        (VISIBLE, scripted("TOKEN=hush CUDA_VISIBLE_DEVICES=5 serve --key hush")),
        (FABRIC, mpi_job("mpirun -x TOKEN=hush -x FI_PROVIDER=efa a --key hush")),
        (COUNT, mpi_job("mpirun -x TOKEN=hush -np 12 a --key hush")),
    ],
)
@pytest.mark.parametrize("output", ["text", "json", "sarif"])
def test_a_report_shows_nothing_else_of_the_command_line(tmp_path, rule, obj, output):
    result = run("check", f"--format={output}", only_flag(tmp_path, rule), write(tmp_path / "job.yaml", obj))
    assert rule in result.output
    assert "hush" not in result.output


@pytest.mark.parametrize(("rule", "of"), [(FABRIC, for_efa()), (COUNT, pod({GPU: 1}))])
def test_a_fault_that_master_and_workers_share_is_told_once(rule, of):
    job = pytorch_job(of, nprocPerNode="2")
    job["spec"]["pytorchReplicaSpecs"]["Master"] = role(of)
    assert len(findings_of(judge(job), rule)) == 1


@pytest.mark.parametrize("odd", [None, True, -1, 1.5, "many", [], {}, "9" * 5000], ids=lambda odd: str(odd)[:5])
def test_a_count_that_is_no_count_is_passed_over(odd):
    for job in (mpi_job("mpirun -np 3 a", odd), pytorch_job(pod({GPU: 1}), nprocPerNode=odd)):
        assert findings_of(judge(job), COUNT) == []


def wrapped(*objects):
    return custom(
        "workload.codeflare.dev/v1beta2", "AppWrapper", {"components": [{"template": each} for each in objects]}
    )


def fleet(spec, replicas=2):
    return custom(
        "orchestration.aibrix.ai/v1alpha1", "RayClusterFleet", {"replicas": replicas, "template": {"spec": spec}}
    )


RAY_HOLDERS = {
    "RayCronJob": lambda spec: custom("ray.io/v1", "RayCronJob", {"jobTemplate": {"rayClusterSpec": spec}}),
    "RayClusterFleet": fleet,
    "AppWrapper": lambda spec: wrapped(custom("ray.io/v1", "RayCluster", spec)),
}


@pytest.mark.parametrize("kind", RAY_HOLDERS)
@pytest.mark.parametrize(
    ("rule", "cluster", "found"),
    [
        (COUNT, ray_cluster("4"), 1),
        (COUNT, ray_cluster("2"), 0),
        (COUNT, ray_cluster("2", scripted("vllm serve m -tp 4", 2)), 0),
        (FABRIC, ray_cluster("1", for_efa(), replicas=2), 1),
        (FABRIC, ray_cluster("1", for_efa()), 0),
        ("shared-memory", ray_cluster("2"), 0),
    ],
)
def test_a_ray_cluster_is_judged_alike_wherever_it_is_held(kind, rule, cluster, found):
    expected = [each.message.replace("RayCluster", kind) for each in findings_of(judge(cluster), rule)]
    assert len(expected) == found
    assert [each.message for each in findings_of(judge(RAY_HOLDERS[kind](cluster["spec"])), rule)] == expected


def test_each_job_in_a_wrapper_is_counted_by_its_own_fields():
    jobs = wrapped(pytorch_job(pod({GPU: 4}), nprocPerNode="4"), mpi_job("mpirun -np 12 a"), pytorch_job(pod({GPU: 1})))
    (finding,) = findings_of(judge(jobs), COUNT)
    assert "runs mpirun with -np 12, but has 3 slots" in finding.message


@pytest.mark.parametrize(("sizes", "found"), [((1, 1), 0), ((1, 2), 1)])
def test_the_roles_of_a_disaggregated_set_are_separate_groups(sizes, found):
    roles = [{"name": f"r{at}", "spec": leader_worker_set(for_efa(), size)["spec"]} for at, size in enumerate(sizes)]
    obj = custom("disaggregatedset.x-k8s.io/v1", "DisaggregatedSet", {"slices": 2, "roles": roles})
    assert len(findings_of(judge(obj), FABRIC)) == found
