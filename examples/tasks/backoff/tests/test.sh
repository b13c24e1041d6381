#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from backoff import delays
print("answers:", [
    delays(1, 3, 3),
    delays(5, 4, 2),
])')
expected="answers: [[1, 2, 3], [4, 4]]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
