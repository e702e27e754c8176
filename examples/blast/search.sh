#!/bin/sh
BLAST_USAGE_REPORT=false exec blastp -db db -evalue 1e-5 -outfmt 6 -query "$1"
