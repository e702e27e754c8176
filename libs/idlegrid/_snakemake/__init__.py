"""The grid's half of the Snakemake plugin. Nothing here imports Snakemake.

errands      one job, as the plugin describes it
places       where this machine's paths are on a worker
wrapper      the bash script that a worker runs
courier      sends errands, and tells of each once its files are back
sending, watching, returning
             its three parts
"""
