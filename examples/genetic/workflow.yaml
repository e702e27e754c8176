# A genetic search for a short round trip, which loops until it converges: idlegrid run --local workflow.yaml
name: genetic
steps:
  start:
    run: [python3, tour.py, start]
    inputs: [tour.py]
    outputs: [population.json]
  evolve:
    needs: [start]
    workflow: generation.yaml
    inputs: [tour.py]
    until: generations_without_gain >= 3
    max_iterations: 50
