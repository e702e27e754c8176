"""A rule's `benchmark:`, from what the worker measured."""

import os
from typing import Any

from snakemake.benchmark import BenchmarkRecord, write_benchmark_records

from idlegrid._snakemake.errands import Ending, Timing
from idlegrid_model.limits import MIB
from snakemake_executor_plugin_idlegrid._errands import members_of

_UNMEASURED = dict.fromkeys(("max_vms", "max_uss", "max_pss", "io_in", "io_out"), "NA")


def write_benchmarks(job: Any, ending: Ending) -> None:
    members = members_of(job)
    # The grid measures the memory of a job as a whole.
    memory = ending.peak_memory / MIB if ending.peak_memory and len(members) == 1 else "NA"
    for position, timings in ending.timings.items():
        member = members[position]
        path = str(member.benchmark)
        folder, name = os.path.split(path)
        os.makedirs(folder or ".", exist_ok=True)
        # Its name ends as the benchmark's does, which decides the format.
        draft = os.path.join(folder, f".idlegrid-{name}")
        records = [_record(member, timing, memory) for timing in timings]
        write_benchmark_records(records, draft, member.rule.workflow.output_settings.benchmark_extended)
        os.replace(draft, path)


def _record(job: Any, timing: Timing, memory: float | str) -> Any:
    record = BenchmarkRecord(
        running_time=max(timing.seconds, 0.001),
        max_rss=memory,
        cpu_usage=100 * timing.cpu_seconds,
        cpu_time=timing.cpu_seconds,
        input=[str(path) for path in job.input if os.path.exists(path)],
        **_UNMEASURED,
    )
    record.data_collected = True
    record.jobid, record.rule_name, record.threads = job.jobid, job.rule.name, job.threads
    record.wildcards, record.params, record.resources = job.wildcards, job.params, job.resources
    return record
