# A docking screen, one ligand to a job. ./prepare.sh makes the default files.
name: docking
description: Docks each ligand into a receptor with AutoDock Vina, and ranks them by their scores.
parameters:
  receptor: {type: file, default: protein.pdbqt, description: The receptor as PDBQT}
  ligands: {type: files, default: library.sdf, description: SDF files with 3D coordinates}
  x: {type: number, default: 11, description: The centre of the binding site}
  y: {type: number, default: 90.5}
  z: {type: number, default: 57.5}
  seed: {type: integer, default: 42}
steps:
  split:
    shell: |
      cat {ligands}/* > all.sdf
      obabel all.sdf -opdbqt -O ligand.pdbqt -m
    outputs: ["ligand*.pdbqt"]
  dock:
    needs: [split]
    each_file: "ligand*.pdbqt"
    shell: >
      vina --config vina.conf --receptor {receptor} --center_x={x} --center_y={y} --center_z={z} --seed={seed}
      --ligand {file} --out poses/{stem}.pdbqt
    inputs: [vina.conf]
    outputs: ["poses/{stem}.pdbqt"]
  rank:
    needs: [dock]
    run: [./rank.sh]
    outputs: [ranking.tsv]
