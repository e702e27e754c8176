#!/bin/sh
# The same screen on this machine alone, to compare with: cmp ranking.tsv serial/ranking.tsv
set -eu
mkdir -p serial/poses
cp protein.pdbqt vina.conf serial
cd serial
obabel ../library.sdf -opdbqt -O ligand.pdbqt -m
for ligand in ligand*.pdbqt; do
    vina --config vina.conf --ligand "$ligand" --out "poses/$ligand"
done
../rank.sh
