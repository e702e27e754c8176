from idlegrid_worker.peers.findings import LONGEST_RETRY, PROOF_HOLDS, Findings

__all__ = ["LONGEST_RETRY", "PROOF_HOLDS", "Findings"]
