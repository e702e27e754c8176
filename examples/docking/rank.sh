#!/bin/sh
# Each pose's score in kcal/mol, best first.
set -eu
awk '/VINA RESULT/{print $4 "\t" FILENAME}' poses/*.pdbqt | LC_ALL=C sort -g > ranking.tsv
