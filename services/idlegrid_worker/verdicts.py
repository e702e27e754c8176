from idlegrid_worker.results.verdicts import parse_result

__all__ = ["parse_result"]
