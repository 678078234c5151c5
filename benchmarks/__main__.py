"""Run the benchmarks over MCP stdio, and print a Markdown table. Exits with 1 if a target is missed."""

import argparse
import asyncio
import resource
import sys
from pathlib import Path

from benchmarks import checkpoints, copying, estates, growth, hooks, link, speed, undo, viewer
from benchmarks.chart import chart
from tests.support.services import Unavailable

GROUPS = {
    group.__name__: group
    for group in (
        speed.local,
        speed.ssh,
        link.link,
        link.login,
        checkpoints.workspace,
        checkpoints.large_workspace,
        copying.copy,
        estates.pod,
        estates.inventory,
        estates.fleet,
        undo.undo,
        speed.docker,
        speed.start,
        speed.memory,
        speed.many,
        speed.timeouts,
        speed.fairness,
        speed.gate,
        speed.assignments,
        hooks.hook,
        viewer.waiting,
        growth.scaling,
        growth.soak,
    )
}


def number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


async def measure(names):
    rows, complete = [], True
    print("| Measure | Shellkeep | Other | Result | Must | Aim |\n|---|--:|--:|--:|--:|--:|")
    for name in names:
        try:
            async for row in GROUPS[name]():
                rows.append(row)
                missed = row.must is not None and row.figure > row.must
                complete &= not missed
                other = f"{number(row.other)} {row.unit}" if row.other else ""
                result = f"{number(row.rounded)}{' MISSED' * missed}"
                cells = row.measure, f"{number(row.ours)} {row.unit}", other, result, number(row.must), number(row.aim)
                print(f"| {' | '.join(cells)} |", flush=True)
        except Unavailable as missing:
            complete = False
            print(f"Not measured: {name}. {missing}", file=sys.stderr)
    return rows, complete


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"some of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--chart", type=Path, help="write the SVG chart here")
    options = parser.parse_args()
    if unknown := set(options.groups) - GROUPS.keys():
        parser.error(f"no such group: {', '.join(unknown)}")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    rows, complete = asyncio.run(measure(options.groups or GROUPS))
    if options.chart:
        options.chart.write_text(chart(rows))
    return int(not complete)


sys.exit(main())
