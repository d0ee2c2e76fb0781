"""A review leaves nothing for the garbage collector, whose pauses would set the slowest answers."""

import gc

import pytest

from benchmarks import company, workload
from gpuwarden import Policy, load_cluster, load_policy
from gpuwarden.admission.decision import Loaded
from gpuwarden.server.app import answer_review


def plain():
    return Loaded(Policy()), [workload.review(at, workload.pod(at, hard=at % 8 > 3)) for at in range(48)]


def in_a_company():
    loaded = Loaded(load_policy(company.COMPANY), cluster=load_cluster(company.COMPANY / "cluster.yaml"))
    return loaded, [company.in_a_team(at) for at in range(60)]


@pytest.mark.parametrize("mix", [plain, in_a_company])
def test_the_reviews_of_the_benchmarks_make_no_cycle(mix):
    loaded, bodies = mix()
    for body in bodies:  # first uses import modules and fill caches
        answer_review("mutate", body.encode(), loaded, None)
    while gc.collect():  # what earlier tests left may take several rounds
        pass
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for body in bodies:
            answer_review("mutate", body.encode(), loaded, None)
        gc.collect()
        assert {type(each) for each in gc.garbage if type(each).__module__.startswith("gpuwarden")} == set()
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
