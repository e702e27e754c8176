"""Sizes and counts that bound what the grid accepts."""

KIB = 1024
MIB = 1024 * KIB

MAX_JOBS_PER_APPLICATION = 10_000_000
MAX_STEPS_PER_APPLICATION = 50_000
MAX_RETRIES = 1000
MAX_CPUS = 4096
MAX_REPLICAS = 16
MAX_PATH_BYTES = 4000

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

MAX_RESULT_BYTES = 64 * KIB
"""A job's result.json."""

MAX_JOBS_PER_ASSIGNMENT = 1000
MAX_JOBS_PER_PAGE = 1000
MAX_HASHES_PER_REQUEST = 1000
MAX_WAIT_SECONDS = 60

LOSSES_BEFORE_HOLD = 5
