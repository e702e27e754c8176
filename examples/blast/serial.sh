#!/bin/sh
# The same search on this machine alone, to compare with: cmp hits.tsv serial.tsv
BLAST_USAGE_REPORT=false exec blastp -db db -evalue 1e-5 -outfmt 6 -query queries.fa -out serial.tsv
