"""How workers find and reach each other for MPI jobs. An idle worker loads only `options`."""
