"""Sizes and counts that bound what the grid accepts."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

MAX_JOBS_PER_APPLICATION = 10_000_000
MAX_STEPS_PER_APPLICATION = 50_000
"""With those that loops and sub-workflows have unfolded."""

MAX_STEPS_WITH_STAGES = 4 * MAX_STEPS_PER_APPLICATION
"""In a DAG, whose nodes each have steps for their scripts and jobs."""

MAX_DESCRIPTION_BYTES = 16 * MIB
"""Each file that the grid reads when a DAG's node is ready: a submit file, a sub-DAG, a list of items."""

MAX_READING_BYTES = 32 * MIB
MAX_READ_BYTES_PER_APPLICATION = 256 * MIB
"""The steps that those give, as JSON: for one node, and for all. Coordinators keep them in memory."""

MAX_DRAFT_SECONDS = 30
MAX_DRAFT_MEMORY = GIB
MAX_DRAFT_BYTES = 32 * MIB
MAX_WAITING_DRAFTS = 4
MAX_DRAFT_CONTENT_BYTES = 32 * MIB
"""The api's reading of one workflow as it was written; and the workflow files, tables and archives that it opens."""

MAX_ITERATIONS = 10_000
MAX_WORKFLOW_DEPTH = 10
"""Workflows inside each other."""

MAX_PARAMETERS = 200
MAX_ARGUMENT_CHARACTERS = 64 * KIB

MAX_HOSTED_BYTES = MIB
"""One version of a hosted application: its workflow and the list of its files, not their content."""

MAX_HOSTED_BYTES_PER_USER = 16 * MIB
"""All the versions that one user has added. Coordinators keep them in memory."""

MAX_PRIORITY = 1_000_000
MAX_RETRIES = 1000
MAX_CPUS = 4096
MAX_GPUS = 64
MAX_RANKS = 4096
MAX_ATTRIBUTES = 200
MAX_EXPRESSION_CHARACTERS = 2 * MIB
"""In all the different ClassAd expressions of one application."""

MAX_QUORUM = 9
MAX_OPEN_POLLS = 5_000
"""While so many of a step's jobs wait for another machine, no more of them begin."""

MAX_REPLICAS = 16
MAX_PATH_BYTES = 4000
MAX_PATH_DEPTH = 200

MAX_NESTING = 50
"""Lists and mappings inside each other, in a workflow file, a request or a job's result."""

MAX_EXPANDED_VALUES = 5_000_000
"""In a YAML file, counting each alias as all that it stands for."""

MAX_ARCHIVE_BYTES = 256 * GIB
MAX_ARCHIVE_ENTRIES = 2_000_000
MAX_ARCHIVE_RATIO = 500
ARCHIVE_BYTES_AT_ANY_RATIO = GIB

MAX_REQUEST_BYTES = 128 * MIB
"""One REST request, or one message on a worker's socket."""

MAX_MESSAGE_BYTES = 4 * MIB
"""One message on the broker. A longer one travels through a warehouse."""

BATCH_BYTES = MIB
"""A batch of jobs or results is closed at about this size, so that only a single huge item makes a long message."""

MAX_LISTING_BYTES = 64 * MIB
"""The list of the files that one job gets from earlier steps: about 400,000 of them."""

MAX_INLINE_STREAM_BYTES = 4 * KIB
"""Standard output or error up to this size rides with the result; more goes to a warehouse."""

MAX_LIVE_LOG_BYTES = 64 * MIB
"""How much of a stream can be followed while its job runs. All of it can be read once the job has ended."""

MAX_LOG_BYTES = 16 * GIB
"""Standard output, and standard error. A job that writes more is ended, and this much is kept."""

MAX_RESULT_BYTES = 64 * KIB
"""A job's result.json."""

MAX_CONSULTED_BYTES = 8 * MIB
"""The results of all of one step's jobs, if a condition reads them."""

MAX_CHECKPOINT_FILES = 5_000

MAX_SUSPENSION_EVENTS = 20
"""Of each attempt, the history has the latest so many times that it was suspended or continued."""

MAX_SHAPES_PER_USER = 10_000
"""The kinds of queued job that the scheduler knows of at once. The rest follow as these drain."""

MAX_PLANNED_PER_USER = 8
"""Applications that follow a plan at once. The rest run unplanned until those end."""

MAX_PLANNING_EVENTS = 100
"""Of each application, the events have its first plan and its latest, so many in all."""

MAX_JOBS_PER_ASSIGNMENT = 1000
MAX_JOBS_PER_PAGE = 1000
MAX_HASHES_PER_REQUEST = 1000
MAX_WAIT_SECONDS = 60

LOSSES_BEFORE_HOLD = 5


def bounded_priority(priority: int) -> int:
    return max(-MAX_PRIORITY, min(MAX_PRIORITY, priority))
