"""What a case is."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.documents.reader import read_documents
from gpuwarden.documents.source import Source
from tests.support import judge


class Case(NamedTuple):
    rule: str
    action: str | None  # None: the rule has nothing to say
    obj: dict  # a Pod, a workload, a claim or any other object
    says: tuple = ()
    options: object = None  # the rule's entry in a policy
    cluster: Sequence[dict] = ()  # all the objects of their kinds that the cluster has
    pools: Sequence[dict] = ()  # as an inventory file declares them
    duplicate_keys: Sequence = ()

    @classmethod
    def from_text(cls, rule, action, text, says=()):
        """For a fault that only the file shows."""
        (document,) = read_documents(Source("case", text))
        return cls(rule, action, document.value, says, duplicate_keys=document.shadowed)

    @property
    def pod(self):
        return self.obj

    @property
    def needs_only_its_object(self):
        return not (self.cluster or self.pools or self.duplicate_keys)

    def verdict(self, **spec):
        cluster = NO_CLUSTER.with_objects(self.cluster, listed=True)
        return judge(
            self.obj,
            cluster=cluster,
            duplicate_keys=self.duplicate_keys,
            pools=self.pools,
            rules=rules_of(self),
            **spec,
        )


def rules_of(case):
    return {} if case.options is None else {case.rule: case.options}
