# A docking screen, one ligand to a job. Run ./prepare.sh first.
name: docking
steps:
  split:
    run: [obabel, library.sdf, -opdbqt, -O, ligand.pdbqt, -m]
    inputs: [library.sdf]
    outputs: ["ligand*.pdbqt"]
  dock:
    needs: [split]
    each_file: "ligand*.pdbqt"
    run: [vina, --config, vina.conf, --ligand, "{file}", --out, "poses/{stem}.pdbqt"]
    inputs: [protein.pdbqt, vina.conf]
    outputs: ["poses/{stem}.pdbqt"]
  rank:
    needs: [dock]
    run: [./rank.sh]
    outputs: [ranking.tsv]
