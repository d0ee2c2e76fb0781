from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, Facts
from gpuwarden.cluster.facts.table import RUNTIME_CLASSES
from gpuwarden.engine import Origin, Request, evaluate
from tests.cases.classes import CLASSES, runtime_class
from tests.support import GPU, TODAY, actions, compiled, findings_of, judge, pod, run, workload, write

RULE = "missing-class"
CLUSTER = NO_CLUSTER.with_objects(CLASSES, listed=True)
POD = pod({GPU: 1}, runtimeClassName="nvidia")


def test_a_class_among_the_checked_files_is_present_and_says_nothing_of_others(tmp_path):
    cluster = f"--cluster={write(tmp_path / 'cluster.yaml', *CLASSES)}"
    app = write(tmp_path / "app.yaml", workload(POD))
    assert RULE in run("check", cluster, app).stdout
    assert RULE not in run("check", cluster, app, write(tmp_path / "a.yaml", runtime_class("nvidia"))).stdout
    assert RULE not in run("check", app, write(tmp_path / "b.yaml", runtime_class("other"))).stdout


def test_a_class_that_our_own_fix_wrote_is_not_the_authors_fault():
    verdict = judge(workload(pod({GPU: 1})), cluster=CLUSTER, rules={"runtime-class": "fix"})
    assert actions(verdict, RULE, "runtime-class") == {"runtime-class": "fix"}


def test_stale_classes_are_unknown():
    stale = CLUSTER.with_facts(RUNTIME_CLASSES, Facts(listed=True, stale=True))
    assert not findings_of(judge(workload(POD), cluster=stale), RULE)


def test_a_pod_that_the_api_server_let_through_is_believed_over_our_watch():
    request = Request("default", TODAY, origin=Origin.API)
    assert not findings_of(evaluate(POD, request, compiled(), CLUSTER), RULE)
    assert findings_of(evaluate(workload(POD), request, compiled(), CLUSTER), RULE)
