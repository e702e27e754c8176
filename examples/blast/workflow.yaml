# A protein search, four queries to a job. Run ./prepare.sh first.
name: blast
steps:
  split:
    shell: awk '/^>/{if(n++%4==0)f=sprintf("part%04d.fa",k++)} {print > f}' queries.fa
    inputs: [queries.fa]
    outputs: ["part*.fa"]
  search:
    needs: [split]
    each_file: "part*.fa"
    shell: blastp -db db -evalue 1e-5 -outfmt 6 -query {file} -out {stem}.tsv
    env: {BLAST_USAGE_REPORT: "false"}
    inputs: ["db.*"]
    outputs: ["{stem}.tsv"]
  merge:
    needs: [search]
    shell: cat part*.tsv > hits.tsv
    outputs: [hits.tsv]
