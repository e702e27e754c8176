from idlegrid_worker.cli import worker

worker(prog_name="idlegrid worker")
