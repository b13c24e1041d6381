#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from shortest_path import hops
print("answers:", [
    hops({"a": "bc", "b": "e", "c": "d", "d": "e"}, "a", "e"),
    hops({1: [2, 3], 2: [6], 3: [4], 4: [5], 5: [6]}, 1, 6),
    hops({}, 1, 2),
])')
expected="answers: [2, 2, None]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
