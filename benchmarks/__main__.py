import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import capacity, chart, cluster, company, custom_rules, greedy_clients, growth, helm, offline, webhook

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(webhook.throughput, webhook.policies, webhook.nodes, webhook.containers, webhook.memory),
        *(offline.check, offline.startup, cluster.burst, cluster.watch, cluster.audit),
        *(cluster.large_facts, cluster.changing_nodes, cluster.large_jobs),
        *(capacity.capacity, growth.growth, greedy_clients.greedy_clients, custom_rules.custom_rules),
        *(company.company, helm.charts),
    )
}


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/run", description="Exits with 1 if a target is missed.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    print("| What | Figures | Ratio | Target | Met |\n|---|---|---|---|---|")
    rows = []
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="gpuwarden-benchmark-") as folder:
            for row in BENCHMARKS[name](Path(folder)):
                print(row, flush=True)
                rows.append(row)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(rows))
    return int(not all(row.met for row in rows))


if __name__ == "__main__":
    sys.exit(main())
