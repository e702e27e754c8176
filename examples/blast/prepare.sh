#!/bin/sh
# Makes the database and the queries in the current folder, from Debian's ncbi-blast+ and mmseqs2-examples.
set -eu
export BLAST_USAGE_REPORT=false

data() {
    dpkg -L mmseqs2-examples | grep "/$1\$"
}

proteins=$(data DB.fasta.gz)
queries=$(data QUERY.fasta.gz)
zcat "$proteins" | makeblastdb -dbtype prot -title proteins -out db
zcat "$queries" | awk '/^>/{n++} n<=64' > queries.fa
