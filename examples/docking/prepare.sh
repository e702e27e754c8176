#!/bin/sh
# Makes the receptor and a library of 8 ligands in the current folder, from Debian's autodock-vina and rdkit-data.
set -eu
receptor=$(dpkg -L autodock-vina | grep '/protein.pdbqt.gz$')
ligands=$(dpkg -L rdkit-data | grep '/Fastcluster/testdata/cdk2.sdf$')
zcat "$receptor" > protein.pdbqt
awk '{print} /^[$][$][$][$]/{if(++n==8)exit}' "$ligands" > library.sdf
