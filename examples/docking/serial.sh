#!/bin/sh
# The same screen on this machine alone, to compare with: cmp ranking.tsv serial/ranking.tsv
set -eu
mkdir -p serial/poses
cp protein.pdbqt vina.conf serial
cd serial
obabel ../library.sdf -opdbqt -O ligand.pdbqt -m
for ligand in ligand*.pdbqt; do
    vina --config vina.conf --receptor protein.pdbqt --center_x=11 --center_y=90.5 --center_z=57.5 --seed=42 \
        --ligand "$ligand" --out "poses/$ligand"
done
../rank.sh
