from idlegrid_workflows.keys import OPTION_KEYS, STEP_KEYS, read_keys

__all__ = ["OPTION_KEYS", "STEP_KEYS", "read_keys"]
