"""wasmtime's settings. What was compiled with them can be loaded only with the same."""

import wasmtime

from idlegrid_model.limits import MIB


def new_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.parallel_compilation = False
    config.max_wasm_stack = MIB
    # Its results would otherwise depend on the processor.
    config.wasm_relaxed_simd_deterministic = True
    return wasmtime.Engine(config)
