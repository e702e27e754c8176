# Split, compute and merge, with nothing but Python: idlegrid run --local workflow.yaml
name: primes
steps:
  split:
    run: [python3, primes.py, split, "400000000", "20"]
    inputs: [primes.py]
    outputs: ["range*.txt"]
  sieve:
    needs: [split]
    each_file: "range*.txt"
    run: [python3, primes.py, sieve, "{file}", "{stem}.json"]
    inputs: [primes.py]
    outputs: ["{stem}.json"]
  merge:
    needs: [sieve]
    run: [python3, primes.py, merge, summary.txt]
    inputs: [primes.py]
    outputs: [summary.txt]
