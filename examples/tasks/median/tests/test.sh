#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from middle import median
print("answers:", [
    float(median([1, 2, 3, 4])),
    float(median([5, 1, 3])),
    float(median([8, 2])),
])')
expected="answers: [2.5, 3.0, 5.0]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
