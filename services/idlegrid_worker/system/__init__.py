"""All that the agent asks of its operating system beyond portable Python, with one module for each system."""

import sys

if sys.platform == "win32":
    from idlegrid_worker.system import windows as _this
elif sys.platform == "darwin":
    from idlegrid_worker.system import macos as _this
else:
    from idlegrid_worker.system import linux as _this

usable_cpus = _this.usable_cpus
total_memory = _this.total_memory
has_bash = _this.has_bash
release = _this.release
processor_flags = _this.processor_flags
share_one_heap = _this.share_one_heap
release_memory = _this.release_memory
new_event_loop = _this.new_event_loop
on_stop_signal = _this.on_stop_signal
