# One generation. Every step gets tour.py, and the population.json that the generation before has left.
steps:
  breed:
    run: [python3, tour.py, breed, "{iteration}"]
    outputs: ["brood*.json"]
  improve:
    needs: [breed]
    each_file: "brood*.json"
    run: [python3, tour.py, improve, "{file}", "grown-{stem}.json"]
    outputs: ["grown-{stem}.json"]
  select:
    needs: [improve]
    run: [python3, tour.py, select, "{iteration}"]
    outputs: [population.json, best.txt]    # best.txt is written only when there is a new best
