"""`snakemake --executor idlegrid`. Snakemake evaluates each job here, and workers run it without Snakemake.

_executor     what Snakemake calls
_refusals     what cannot work
_errands      from a job to what `idlegrid._snakemake` takes to the grid
_needs, _mentions, _commands, _python, _benchmarks
              its resources, the files that it names without declaring them, what it runs, and what that took
_on_worker    starts a Python rule there

Every run of Snakemake imports this, while it is itself only half imported. So the rest is loaded on use.
"""

from dataclasses import dataclass, field
from typing import Optional

from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

from snakemake_executor_plugin_idlegrid._executor import Executor

__all__ = ["Executor", "ExecutorSettings", "common_settings"]


# Snakemake cannot make an option of `str | None`.
_Text = Optional[str]  # noqa: UP045


@dataclass
class ExecutorSettings(ExecutorSettingsBase):  # type: ignore[misc]
    module: _Text = field(
        default=None, metadata={"metavar": "NAME", "help": "The module of rules without the resource idlegrid_module"}
    )
    image: _Text = field(
        default=None,
        metadata={"metavar": "IMAGE", "help": "The container image of rules without the resource idlegrid_image"},
    )
    requirements: _Text = field(
        default=None,
        metadata={"metavar": "EXPR", "help": "A ClassAd expression that the workers of all rules must satisfy"},
    )
    inputs: _Text = field(
        default=None,
        metadata={"metavar": "GLOBS", "help": "Files and folders, separated by commas, to send with every job"},
    )
    patience: _Text = field(
        default="1m",
        metadata={"metavar": "DURATION", "help": "How long a job that no worker could ever run waits before it fails"},
    )


common_settings = CommonSettings(
    non_local_exec=True,
    # A job's files are back before Snakemake hears that it has ended, so it can treat them as it treats local ones.
    implies_no_shared_fs=False,
    can_transfer_local_files=True,
    job_deploy_sources=False,
    auto_deploy_default_storage_provider=False,
)
